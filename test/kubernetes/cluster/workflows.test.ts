import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { folder, repository } from "../../support/folders.js";
import { say, toolResults } from "../../support/messages-server.js";
import { bash, scene } from "../../support/run.js";
import { deleteRunningPod, expectNoPod, images, ON_CLUSTER } from "./cluster.js";

const FLAGS = [...ON_CLUSTER, "--accept-open-network"];

afterAll(() => expectNoPod());

test("fix verifies in fresh pods, for a subfolder of a repository that is not root's", async () => {
  const top = repository({ "app/a.txt": "one\n" });
  if (process.getuid?.() === 0) execFileSync("chown", ["-R", "1234:1234", join(top, "app")]);
  const { json, server } = await scene([bash("git log --format=%s; echo two >>a.txt"), say("Done.")], {
    repo: join(top, "app"),
  });
  const { result } = await json(["fix", "--check", "grep -q two a.txt", "--check-runs", "1", ...FLAGS]);
  expect(result).toMatchObject({ status: "completed", fix: { verdict: "fixed" } });
  expect(toolResults(server.requests[1])[0].text).toBe("Start");
});

test("a run whose pod is deleted keeps its work, and can be resumed", async () => {
  const { json, repo, server } = await scene([
    bash("echo two >>a.txt"),
    bash("true"),
    () => deleteRunningPod().then(() => bash("true")),
    bash("cat a.txt"),
    say("Done."),
  ]);
  const { result } = await json(["run", "Work", ...FLAGS]);
  expect(result).toMatchObject({ status: "error", summary: "The sandbox's pod was stopped or removed." });
  expect(readFileSync(join(repo, "a.txt"), "utf8")).toBe("one\ntwo\n");
  const resumed = await json(["resume", result.run_id, ...FLAGS]);
  expect(resumed.result.status).toBe("completed");
  expect(toolResults(server.requests.at(-1))[0].text).toBe("one\ntwo");
});

test("a task that lives in its image is graded there, and one that needs a build is an error that says so", async () => {
  const dir = folder({
    "pulled/task.toml": `[environment]\ndocker_image = "${images.debian}"\nworkdir = "/etc/apt"\n`,
    "pulled/instruction.md": "Work",
    "pulled/solution/solve.sh": "touch solved",
    "pulled/tests/test.sh": "test -e solved -a -d apt.conf.d && echo 1 >/logs/verifier/reward.txt",
    "built/task.toml": "",
    "built/environment/Dockerfile": "FROM scratch\n",
    "built/instruction.md": "Work",
    "built/solution/solve.sh": "true",
    "built/tests/test.sh": "true",
  });
  const out = join(folder(), "out");
  const { text } = await scene([]);
  const { stderr } = await text(["eval", dir, "--agent", "oracle", "--out", out, ...FLAGS]);
  expect(JSON.parse(readFileSync(join(out, "summary.json"), "utf8"))).toMatchObject({
    passed: 1,
    failed: 0,
    errors: 1,
  });
  expect(stderr).toMatch(/needs an image to be built/);
});
