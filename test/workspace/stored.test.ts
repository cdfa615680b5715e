import { cpSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../src/package.js";
import { storedPatch, undoRun } from "../../src/workspace/stored.js";
import { folder, writeFiles } from "../support/folders.js";
import { read } from "./support.js";

test("checkpoints of the first version still give their patch, and undo", async () => {
  const [run, repo] = [folder(), folder({ a: "1\n", b: "2\n" })];
  cpSync(packagePath("test", "fixtures", "workspace-v1"), run, { recursive: true });
  const state = "workspace/state.json";
  writeFiles(run, { [state]: read(run, state).replace("/home/user/project", repo) });
  expect((await storedPatch(run)).toString()).toMatch(/-0\n\+1\n[^]*\+2\n$/);
  await undoRun(run, { turn: 1 });
  expect([readdirSync(repo), read(repo, "a")]).toEqual([["a"], "1\n"]);
  await undoRun(run);
  expect(read(repo, "a")).toBe("0\n");
});
