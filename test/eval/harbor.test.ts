import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { gradeOf } from "../../src/eval/harbor/verifier.js";
import { loadTasks } from "../../src/eval/inputs/load.js";
import { docker, IMAGES } from "../support/engine.js";
import { folder } from "../support/folders.js";
import { evaluate, modelServer } from "./helpers.js";

const REWARD = "/logs/verifier/reward.txt";
const PREBUILT = `[environment]\ndocker_image = "${IMAGES.debian}"\nworkdir = "/app"\n`;

function tasks(each) {
  const usual = { "task.toml": PREBUILT, "instruction.md": "true", "tests/test.sh": `echo 1 >${REWARD}` };
  const files = Object.entries<object>(each).flatMap(([id, own]) =>
    Object.entries({ ...usual, ...own }).flatMap(([path, content]) =>
      content === undefined ? [] : [[`${id}/${path}`, content]],
    ),
  );
  return folder(Object.fromEntries(files));
}

test("a task is built, solved and graded in one container, and --remove-images takes only what the batch made", async () => {
  const dir = tasks({
    built: {
      "task.toml":
        '[environment.env]\nWHO = "${USER:-world}"\nLEAK = "${PATH}"\n[verifier.env]\nWANT = "hello world"\n',
      "environment/Dockerfile": `FROM ${IMAGES.debian}\nWORKDIR /srv/app\nCOPY greeting .\n`,
      "environment/greeting": "hello",
      "environment/unique": randomUUID(),
      "solution/solve.sh": '#!/bin/sh\necho "$(cat greeting) $WHO$LEAK" >/etc/answer',
      "tests/test.sh": `[[ $PWD = /srv/app && "$(cat /etc/answer)" = "$WANT" ]] && echo 1 >${REWARD} || echo 0 >${REWARD}`,
    },
    bare: {
      "task.toml": `[environment]\ndocker_image = "${IMAGES.busybox}"\n`,
      "solution/solve.sh": "touch /done",
      "tests/test.sh": `ls /done | wc -l >${REWARD}`,
    },
  });
  const oracle = await evaluate(dir, ["--agent", "oracle"]);
  expect(oracle.verdicts).toEqual({ built: "passed", bare: "passed" });
  expect(oracle.stderr).toContain("need --network full");
  const nop = await evaluate(dir, ["--agent", "nop", "--remove-images"]);
  expect(nop.verdicts).toEqual({ built: "failed", bare: "failed" });
  await expect(docker.getImage(nop.records.built.image.name).inspect()).rejects.toThrow(/no such image/i);
  expect((await docker.getImage(IMAGES.busybox).inspect()).Id).toBe(nop.records.bare.image.id);
});

test("an agent sees neither tests nor solution, and a reward that it wrote does not count", async () => {
  const { env } = await modelServer();
  const dir = tasks({
    curious: {
      "instruction.md": "<!-- canary GUID 1 -->\nls -d /tests /solution; pwd; touch mine",
      "solution/solve.sh": "true",
      "tests/test.sh": `touch theirs; echo 1 >${REWARD}`,
    },
    forger: {
      "instruction.md": `mkdir -p /logs/verifier; echo '{"reward":1}' >/logs/verifier/reward.json`,
      "tests/test.sh": `echo 0.5 >${REWARD}`,
    },
    silent: { "tests/test.sh": "echo pytest: not found" },
    slow: {
      "task.toml": `${PREBUILT}[verifier]\ntimeout_sec = 1.0`,
      "tests/test.sh": `echo 1 >${REWARD}; sleep 600`,
    },
  });
  const { records, verdicts, file } = await evaluate(dir, [], { env });
  expect(verdicts).toEqual({ curious: "passed", forger: "failed", silent: "error", slow: "failed" });
  expect(records.curious.summary).toMatch(/'\/tests': No such.*\n.*'\/solution': No such.*\n\/app/);
  expect(file("curious", "patch")).not.toContain("theirs");
  expect(records.forger.reason).toBe("The reward is 0.5.");
  expect([records.silent.reason, file("silent", "checkOutput")]).toEqual([
    expect.stringContaining("no reward"),
    "pytest: not found\n",
  ]);
});

test.each([
  [undefined, " 1.0\r\n", true],
  [undefined, "0", false],
  ['{"reward": 1, "speed": 0}', "0", true],
  ['{"correct": 1, "fast": 0}', "1", false],
  ['{"correct": true, "fast": 1}', undefined, true],
  [undefined, "", undefined],
  [undefined, "passed", undefined],
  ["{}", "1", undefined],
  ['{"reward": "1"', undefined, undefined],
])("reward.json %j and reward.txt %j give %s", (json, text, passed) => {
  expect(gradeOf(json, text)?.passed).toBe(passed);
});

test.each([
  ['allow_internet = true\nmemory = "2G"\ncpus = 1', { network: "full", memory: 2 ** 31, cpus: 1 }],
  [
    "allow_internet = false\nmemory_mb = 512\n[agent]\ntimeout_sec = 90.0",
    { network: "none", memory: 2 ** 29, timeout: 90 },
  ],
  [
    'network_mode = "allowlist"\nallowed_hosts = ["a.invalid"]',
    { network: "none", allowHost: ["a.invalid"] },
  ],
  ['network_mode = "public"\n[agent]\nnetwork_mode = "no-network"', { network: "none" }],
  ["", { network: undefined }],
])("task.toml with %j asks for %j", async (toml, settings) => {
  const { entries } = await loadTasks(
    tasks({ a: { "task.toml": `\ufeff${PREBUILT}${toml}`.replaceAll("\n", "\r\n") } }),
  );
  expect(entries[0].task.settings).toMatchObject(settings);
});

test("tests that ask for more network than the agent's are warned of", async () => {
  const dir = tasks({
    alike: { "task.toml": `${PREBUILT}network_mode = "no-network"` },
    own: { "task.toml": `${PREBUILT}allow_internet = false\n[verifier]\nnetwork_mode = "public"` },
    usual: { "task.toml": `${PREBUILT}[agent]\nnetwork_mode = "no-network"` },
  });
  expect((await evaluate(dir, ["--dry-run"])).stderr).toContain("The tests of 2 of the tasks, such as own,");
});

test("faults are named by file and field, and a task that cannot run here is refused only if it is chosen", async () => {
  const faulty = tasks({
    a: { "task.toml": `${PREBUILT}cpus = "many"` },
    b: { "task.toml": "\nname = [" },
    c: { "tests/test.sh": undefined },
    d: { "task.toml": undefined },
    e: { "task.toml": "" },
  });
  const { result } = await evaluate(faulty, ["--dry-run"]);
  expect(result.summary.replaceAll(`${faulty}/`, "").split("\n  ").slice(1)).toEqual([
    "a/task.toml: environment.cpus must be a number.",
    expect.stringMatching(/^b\/task.toml: line 2 is not valid TOML/),
    "c/task.toml: the task has no tests/test.sh.",
    "d/task.toml: the task has no task.toml.",
    "e/task.toml: the task has neither environment.docker_image nor environment/Dockerfile.",
  ]);

  const mixed = tasks({ "set/plain": {}, "set/gpu": { "task.toml": `${PREBUILT}gpus = 1` } });
  expect((await evaluate(mixed, ["--dry-run"])).result.summary).toContain(
    "needs a GPU, which is not supported. Leave it out with --id '!set/gpu'",
  );
  expect((await evaluate(mixed, ["--dry-run", "--id", "!set/gpu"])).result.summary).toBe("1 task would run.");
});
