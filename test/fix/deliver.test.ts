import { expect, test } from "vitest";
import { say } from "../support/messages-server.js";
import { bash, fix, listing, MEND, project, pruneAfterwards } from "./support.js";

test.each([
  ["deletes a file that the setup made", "touch stale", "rm stale", []],
  ["takes back the setup's edit, with --copy", "echo stale >>add.sh", "sed -i /stale/d add.sh", ["--copy"]],
])("a patch that %s is no fix for the project", async (_what, setup, command, flags) => {
  pruneAfterwards();
  const repo = project();
  const before = listing(repo);
  const check = "! ls stale && ! grep stale add.sh && sh test/add.sh";
  const script = [bash(`${command}; ${MEND}`), say("Done.")];
  const run = await fix(repo, script, ["--setup", setup, "--check", check, ...flags]);
  expect([run.code, run.checks]).toEqual([4, ["before fail", "after pass"]]);
  expect(run.result.summary).toMatch(/does not fit your files.*(stale|add\.sh).*--setup/);
  expect(listing(repo)).toBe(before);
});
