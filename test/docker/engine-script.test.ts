import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { lock } from "../../scripts/engine/system.js";
import { engine } from "../support/engine.js";
import { folder } from "../support/folders.js";

function start(command, env = {}) {
  const args = ["--import=tsx", "scripts/engine/main.ts", ...command];
  return spawn(process.execPath, args, { env: { ...process.env, DOCKER_HOST: engine.address, ...env } });
}

async function finish(child) {
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]);
  return { stdout, stderr, code };
}

test("the command gets the user's engine, and its exit code is passed on", async () => {
  expect(await finish(start(["sh", "-c", 'echo "$DOCKER_HOST"; exit 7']))).toEqual({
    stdout: `${engine.address}\n`,
    stderr: "",
    code: 7,
  });
});

test.each([
  ["SIGINT", 130],
  ["SIGTERM", 143],
] as const)("%s is passed on", async (signal, code) => {
  const child = start(["sh", "-c", "echo ready; exec sleep 600"]);
  await once(child.stdout, "data");
  child.kill(signal);
  expect(await once(child, "exit")).toEqual([code, null]);
});

test("a dead DOCKER_HOST is reported, not replaced", async () => {
  const DOCKER_HOST = `unix://${folder()}/dead.sock`;
  expect(await finish(start(["echo", "ran"], { DOCKER_HOST }))).toEqual({
    stdout: "",
    stderr: expect.stringContaining(DOCKER_HOST),
    code: 1,
  });
});

test("an unknown command is named", async () => {
  expect(await finish(start(["no-such-program"]))).toMatchObject({
    stderr: expect.stringContaining("Cannot run no-such-program"),
    code: 127,
  });
});

test("the private engine's lock is free only when every sharer has left", async () => {
  const path = `${folder()}/lock`;
  const sharers = [await lock(path, "shared", 0), await lock(path, "shared", 0)];
  for (const leave of sharers) {
    expect(await lock(path, "exclusive", 0)).toBeUndefined();
    leave?.();
  }
  const release = await lock(path, "exclusive", 0);
  expect(release).toBeDefined();
  release?.();
});
