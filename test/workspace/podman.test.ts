import { chownSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { git, repository, writeFiles } from "../support/folders.js";
import { startPodman } from "../support/podman.js";
import { agent, command, pathsOf, read, snapshot } from "./support.js";

let podman;
let env;
beforeAll(async () => {
  podman = await startPodman();
  env = { DOCKER_HOST: podman.host };
});
afterAll(async () => {
  if (podman) await cli(["prune", "--older-than", "0"], { env });
  await podman?.stop();
});

const listing = (dir) => readdirSync(dir, { recursive: true, encoding: "utf8" }).sort();

test("on Podman, a dirty checkout keeps its secrets, its .git and its owner, and undo leaves no trace", async () => {
  const repo = repository({ a: "0\n", "api/b": "0\n" });
  git(repo, "remote", "add", "origin", "https://me:TOKEN@example.invalid/r.git");
  writeFiles(repo, {
    a: "the user's\n",
    "api/.env": "KEY=TOKEN\n",
    "node_modules/@x/darwin-arm64/i": "mac\n",
  });
  if (process.getuid?.() === 0)
    for (const path of ["", ...listing(repo)]) chownSync(join(repo, path), 1234, 1234);
  const [start, names] = [snapshot(repo), listing(repo)];

  const turns = [
    "cat api/.env .git/config; git log --format=%s; touch node_modules/linux",
    "echo 1 >> a; rm api/b; echo 1 > c; git add -A; git commit -qm Work; git log -1 --format=%s",
  ];
  const run = await agent(repo, turns, { env });
  expect(run.result).toMatchObject({ status: "completed" });
  expect(run.stdout).not.toMatch(/TOKEN|cannot see this folder/);
  expect(run.outputs).toEqual([expect.stringContaining("Start"), expect.stringContaining("Work")]);
  expect(pathsOf(run.result.changed_files)).toEqual(["a", "api/b", "c"]);
  expect(run.notes).toContain("1 commit");
  expect(statSync(join(repo, "c")).uid).toBe(statSync(repo).uid);

  await command(repo, "undo");
  expect([snapshot(repo), listing(repo)]).toEqual([start, names]);
});

test("on Podman, a setup is cached with what it put inside and outside the project, and a copy is applied", async () => {
  const repo = repository({ a: "0\n" });
  const setup = "mkdir node_modules; date +%N > node_modules/dep; date +%N > /tmp/tool; export MODE=ready";
  const turns = ["cat node_modules/dep /tmp/tool; echo $MODE; echo spoilt > /tmp/tool; echo 1 > a"];
  const options = { env, args: ["--copy", "--setup", setup] };
  const first = await agent(repo, turns, options);
  const second = await agent(repo, turns, options);
  expect(first.outputs[0]).toMatch(/\d+\n\d+\nready/);
  expect(first.stdout).not.toContain("not cached");
  expect(second.stdout).toContain("Restoring the setup from the cache");
  expect(second.outputs).toEqual(first.outputs);
  const imageOf = ({ events }) => events.find(({ type }) => type === "sandbox_ready").image_id;
  expect(imageOf(second)).toBe(imageOf(first));

  expect(read(repo, "a")).toBe("0\n");
  await command(repo, "apply");
  expect(git(repo, "status", "--short")).toBe(" M a\n");
  expect((await cli(["prune", "--older-than", "0"], { env })).stdout).toContain("sandbox-agent/setup");
});
