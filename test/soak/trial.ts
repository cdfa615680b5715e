// One run, one fault at a given moment, and then all that must still be true.
import { deepEqual, equal, ok } from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { poll } from "../../scripts/engine/system.js";
import { cli, startCli } from "../support/cli.js";
import { IMAGES } from "../support/engine.js";
import {
  blocksOf,
  call,
  dropSocket,
  endEarly,
  errorEvent,
  say,
  startMessagesServer,
} from "../support/messages-server.js";
import type { Rig } from "./rig.js";

export const FAULTS = [
  "kill",
  "remove the container",
  "restart the engine",
  "cut streams",
  "fill the disk",
] as const;

export interface Trial {
  fault: (typeof FAULTS)[number];
  /** The fault strikes this long after this many lines of output. */
  afterLines: number;
  afterMs: number;
  /** Whether to undo the broken run, and take that back, before resuming it. */
  undoFirst: boolean;
}

const START = { "a.txt": "old a\n", "b.txt": "old b\n", "gone.txt": "old\n", "mine.txt": "uncommitted\n" };
const END = {
  "a.txt": "new a\n".repeat(20_000),
  "b.txt": "new b\n",
  "c.txt": "c\n".repeat(30_000),
  "mine.txt": START["mine.txt"],
};
const STEPS = [
  call("write_file", { path: "a.txt", content: END["a.txt"] }),
  call("bash", { command: "rm -f gone.txt; sleep 0.05" }),
  call("write_file", { path: "b.txt", content: END["b.txt"] }),
  call("read_file", { path: "b.txt" }),
  call("write_file", { path: "c.txt", content: END["c.txt"] }),
];

/** An honest model: it repeats a step until the step has worked. */
function nextStep({ messages }) {
  const results = messages
    .flatMap(({ content }) => blocksOf(content))
    .filter(({ type }) => type === "tool_result");
  return STEPS[results.filter(({ is_error }) => !is_error).length] ?? say("Done.");
}

function filesOf(repo: string): Record<string, string> {
  const names = readdirSync(repo).filter((name) => name !== ".git");
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(repo, name), "utf8")]));
}

function expectFiles(repo: string, wanted: object, when: string): void {
  const found = filesOf(repo);
  const wrong = Object.keys({ ...found, ...wanted }).filter((name) => found[name] !== wanted[name]);
  deepEqual(wrong, [], `${when}, these files are wrong: ${wrong.join(", ")}`);
}

/** Gives how the faulted run ended, or throws what is wrong. */
export async function runTrial(rig: Rig, { fault, afterLines, afterMs, undoFirst }: Trial): Promise<string> {
  const dir = mkdtempSync(join(rig.disk, "trial-"));
  const cwd = join(dir, "repo");
  mkdirSync(cwd);
  for (const [name, text] of Object.entries(START)) writeFileSync(join(cwd, name), text);
  const commit =
    "git init -q && git add a.txt b.txt gone.txt && git -c user.name=T -c user.email=t@example.invalid commit -qm Start";
  execFileSync("sh", ["-c", commit], { cwd });

  let cuts = 0;
  const server = await startMessagesServer(
    (request) => [dropSocket, endEarly, errorEvent][--cuts]?.(nextStep(request)) ?? nextStep(request),
    { keepRequests: false },
  );
  const env = {
    ...server.env,
    DOCKER_HOST: rig.engine.address,
    SANDBOX_AGENT_HOME: join(dir, "state"),
    XDG_CONFIG_HOME: dir,
  };
  const containers = () => rig.engine.docker.listContainers({ all: true });
  async function succeeds(...args: string[]) {
    const done = await cli([...args, "--json"], { cwd, env });
    equal(done.code, 0, `${args[0]} failed: ${done.stderr}`);
    return done.events;
  }

  try {
    const running = startCli(["run", "Go", "--json", "--image", IMAGES.busybox, "--network", "none"], {
      cwd,
      env,
    });
    await running.until(({ events }) => events.length >= afterLines).catch(() => {});
    await sleep(afterMs);
    if (fault === "kill") running.child.kill("SIGKILL");
    else if (fault === "cut streams") cuts = 3;
    else if (fault === "restart the engine") await rig.restart();
    else if (fault === "fill the disk") spawnSync("dd", ["if=/dev/zero", `of=${dir}/filler`, "bs=4k"]);
    else
      for (const { Id } of await containers())
        await rig.engine.docker
          .getContainer(Id)
          .remove({ force: true })
          .catch(() => {});
    const ended = await Promise.race([running.done, sleep(180_000, undefined, { ref: false })]);
    running.child.kill("SIGKILL");
    ok(ended, "the run hung");
    rmSync(join(dir, "filler"), { force: true });
    cuts = 0;

    ok(await poll(async () => (await containers()).length === 0, 20_000), "a container is left");
    // The first command after a crash clears away the staged copy of a write that was cut short.
    await succeeds("diff");
    for (const [name, text] of Object.entries(filesOf(cwd))) {
      ok(text === START[name] || text === END[name], `${name} is torn, or is not the project's`);
    }
    const result = ended.events.at(-1);
    if (ended.code !== null)
      deepEqual([result?.type, result?.exit_code], ["result", ended.code], "the result is not last");
    if (ended.code === 0) expectFiles(cwd, END, "After a success");

    await succeeds("show");
    const broken = filesOf(cwd);
    if (undoFirst && !isDeepStrictEqual(broken, START)) {
      await succeeds("undo");
      expectFiles(cwd, START, "After undoing the broken run");
      await succeeds("undo", "--redo");
      expectFiles(cwd, broken, "After taking the undo back");
    }
    await succeeds("resume");
    expectFiles(cwd, END, "After resuming");
    await succeeds("undo");
    expectFiles(cwd, START, "After undoing");
    deepEqual(server.rejections, [], "the server refused a request");
    return ended.code === null ? "killed" : result.status;
  } finally {
    await server.close();
    for (const { Id } of await containers())
      await rig.engine.docker
        .getContainer(Id)
        .remove({ force: true })
        .catch(() => {});
    rmSync(dir, { recursive: true, force: true });
  }
}
