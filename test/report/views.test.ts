import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { patchView } from "../../src/report/diff.js";
import { readExcerpt } from "../../src/report/excerpt.js";
import { chunksOf, html } from "../../src/report/html.js";
import { percent } from "../../src/report/parts.js";
import { transcriptView } from "../../src/report/transcript.js";
import { folder, git, repository, writeFiles } from "../support/folders.js";
import { call, reply } from "./batches.js";

async function wordsIn(view) {
  return (await text(chunksOf(html`${view}`))).replace(/<[^>]*>/g, " ").replace(/\s+/g, " ");
}

async function* journal(events, error?) {
  yield* events;
  if (error) throw error;
}

test("a patch shows each kind of change that git makes, a change of line ending included", async () => {
  const dir = repository({ "a b/c.txt": "-- x\n", gone: "x\n", old: "moved\n", crlf: "line\n" });
  git(dir, "rm", "-q", "gone");
  git(dir, "mv", "old", "new");
  writeFiles(dir, { "a b/c.txt": "++ y\n", crlf: "line\r\n", "image.bin": Buffer.from([0, 1]) });
  git(dir, "add", "-A");
  const words = await wordsIn(patchView(git(dir, "diff", "--cached", "--binary", "-M")));
  for (const part of [
    "a b/c.txt +1 −1",
    "+line␍",
    "gone deleted +0 −1",
    "image.bin new · binary",
    "new rename from old",
  ]) {
    expect(words).toContain(part);
  }
});

test("a call that was never answered is still shown", async () => {
  const events = [reply(1, call("c", "bash", { command: "sleep 9" }))];
  expect(await wordsIn(transcriptView(journal(events)))).toContain("bash sleep 9 no result");
});

test("a damaged journal shows what it has, then what is wrong", async () => {
  const events = [{ type: "message", from: "user", text: "Hello" }];
  expect(await wordsIn(transcriptView(journal(events, new Error("Line 2 is bad."))))).toMatch(
    /Hello Line 2 is bad/,
  );
});

test("a transcript that is too long says how much it leaves out", async () => {
  const notice = (text) => ({ type: "notice", level: "info", text });
  const words = await wordsIn(
    transcriptView(journal([notice("x".repeat(30_000)), ...Array(5009).fill(notice("."))])),
  );
  expect(words).toContain("10000 characters left out");
  expect(words).toContain("The journal has 10 more events.");
});

test("a long file gives its two ends", async () => {
  const dir = folder({ log: `ab${".".repeat(100)}uvwxyz` });
  expect(await readExcerpt(join(dir, "log"), 8)).toBe("ab\n[… 100 characters left out …]\nuvwxyz");
  expect(await readExcerpt(join(dir, "none"), 8)).toBeUndefined();
});

test("a percentage is never rounded to all or none", () => {
  expect([0, 0.0001, 0.5, 0.9999, 1].map(percent)).toEqual(["0%", "0.1%", "50%", "99.9%", "100%"]);
});
