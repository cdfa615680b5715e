import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { Folder } from "../../src/workspace/folder.js";
import { Glance } from "../../src/workspace/glance.js";
import { folder } from "../support/folders.js";

const INDEXED = ["a", "sub/b", "watched", "vendor/node_modules/tracked"];

test.each([
  ["true", false],
  ["echo more >> watched; touch node_modules/new .git/new", false],
  ["touch -r a ../$$.ref; echo y > a; touch -r ../$$.ref a; rm ../$$.ref", true],
  ["chmod +x sub/b", true],
  ["touch sub/new", true],
  ["rm a", true],
  ["mv watched other", true],
  ["mkdir sub/.git", true],
  ["echo y > vendor/node_modules/tracked", true],
])("after `%s`, git is asked again: %s", async (command, again) => {
  const cwd = folder(
    Object.fromEntries([...INDEXED, "node_modules/x", ".git/x"].map((path) => [path, "x\n"])),
  );
  const glance = new Glance(new Folder(cwd), (path) => path.endsWith("node_modules"), INDEXED);
  let asked = 0;
  // Long enough for a file's times to count.
  const look = () => sleep(100).then(() => glance.listing(async () => ++asked, new Set(["watched"])));
  await look();
  execFileSync("sh", ["-c", command], { cwd });
  expect(await look()).toBe(again ? 2 : 1);
});
