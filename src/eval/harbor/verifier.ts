import { join } from "node:path";
import * as z from "zod";
import { RunError } from "../../agent/errors.js";
import type { Check } from "../../check/run.js";
import { readFile } from "../../sandbox/files.js";
import { quote, sh } from "../../sandbox/quote.js";
import { runLogged } from "../check-log.js";
import { timedOut } from "../command-grader.js";
import { upload } from "../folders.js";
import type { Grade } from "../records.js";
import { CheckError, type Grader, type Solution, type Work } from "../task.js";
import { assignments, type Config } from "./config.js";

const LOGS = "/logs/verifier";
const MAX_REWARD_BYTES = 2 ** 20;
/** Through bash where there is one, since a script with no `#!` line expects it. */
const START = `chmod +x "$1"; command -v bash >/dev/null && exec bash -c "$1"; exec sh "$1"`;
const rewardsSchema = z.record(z.string(), z.union([z.number(), z.boolean().transform(Number)]));

/** Runs tests/test.sh where the agent worked, and reads the reward that it writes. */
export function harborGrader(dir: string, { verifier }: Config): Grader {
  return {
    sandbox: "same",
    timeout: verifier.timeout_sec,
    async grade(work) {
      const { timed_out, output } = await runScript(work, join(dir, "tests"), "/tests/test.sh", verifier.env);
      if (timed_out) return { ...timedOut(work.timeoutMs), output };
      const [json, text] = await Promise.all(["json", "txt"].map((type) => rewardFile(work, type)));
      const grade = gradeOf(json, text);
      if (grade) return { ...grade, output };
      const fault = (json ?? text) === undefined ? "no reward" : "a reward that is not a number";
      throw new CheckError(`tests/test.sh wrote ${fault} in ${LOGS}.`, output);
    },
  };
}

export function harborSolution(dir: string, { solution }: Config): Solution {
  return {
    async run(work) {
      const { passed, output } = await runScript(
        work,
        join(dir, "solution"),
        "/solution/solve.sh",
        solution.env,
      );
      return passed ? "The solution ran." : `The solution did not end well:\n${output}`;
    },
  };
}

/** Full marks pass: in the reward named `reward` if there is one, and otherwise in all. */
export function gradeOf(json: string | undefined, text: string | undefined): Grade | undefined {
  let rewards: Record<string, number> | undefined;
  try {
    const value: unknown = json === undefined ? Number(text?.trim() || Number.NaN) : JSON.parse(json);
    rewards = rewardsSchema.parse(typeof value === "number" ? { reward: value } : value);
  } catch {
    return undefined;
  }
  const deciding = rewards.reward === undefined ? Object.values(rewards) : [rewards.reward];
  if (deciding.length === 0) return undefined;
  const lowest = deciding.reduce((a, b) => Math.min(a, b));
  const reason = `The ${deciding.length > 1 ? "lowest " : ""}reward is ${lowest}.`;
  return { passed: lowest >= 1, reason, details: { rewards } };
}

/** Nothing that the agent left in the script's folder, or as a reward, is kept. */
async function runScript(
  work: Work,
  source: string,
  script: string,
  env: Record<string, string>,
): Promise<Check> {
  const { sandbox, redactor, signal } = work;
  const target = script.slice(0, script.lastIndexOf("/"));
  const clear = sh(`rm -rf "$1" ${LOGS} && mkdir -p ${LOGS} /logs/agent /logs/artifacts`, target);
  const { exitCode, output } = await sandbox.exec(clear, { cwd: "/", signal });
  if (exitCode !== 0) throw new RunError("error", `Cannot prepare ${target}: ${output.toString().trim()}`);
  await upload(sandbox, source, target, signal);
  const argv = ["env", ...assignments(env), ...sh(START, script)];
  // In a new shell, so that nothing that the agent exported reaches the script.
  return runLogged(sandbox, {
    command: argv.map(quote).join(" "),
    timeout: work.timeoutMs / 1000,
    redactor,
    signal,
  });
}

async function rewardFile({ sandbox, signal }: Work, type: string): Promise<string | undefined> {
  const read = await readFile(sandbox, `${LOGS}/reward.${type}`, {
    maxBytes: MAX_REWARD_BYTES,
    signal,
  }).catch(() => {
    signal.throwIfAborted();
    sandbox.lost.throwIfAborted();
  });
  return read?.bytes.toString();
}
