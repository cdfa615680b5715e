import { RunError } from "../../agent/errors.js";
import { applyPatch, PatchRejected } from "../../check/patch.js";
import { SCRATCH } from "../../sandbox/sandbox.js";
import type { Grade } from "../records.js";
import type { Grading } from "../task.js";
import { judge } from "./judge.js";
import type { Instance } from "./record.js";
import { instrumented } from "./script.js";

const MAX_LOG_MB = 64;
const SCRIPT = `${SCRATCH}/eval.sh`;

/** Applies the patch in a fresh sandbox, runs the evaluation script and judges its log. */
export async function grade(instance: Instance, grading: Grading): Promise<Grade & { output: string }> {
  const { sandbox, patch, signal, timeoutMs } = grading;
  const stdin = instrumented(instance.script);
  const saved = await sandbox.exec(["bash", "-c", `cat > ${SCRIPT}`], { stdin, signal });
  if (saved.exitCode !== 0) {
    const why = saved.output.toString().trim();
    throw new RunError("error", `Cannot run the evaluation script in ${instance.image}: ${why}`);
  }
  try {
    await applyPatch(sandbox, patch, signal);
  } catch (error) {
    if (!(error instanceof PatchRejected)) throw error;
    return { passed: false, reason: "The patch does not apply.", output: error.message };
  }

  const { output, timedOut, flooded } = await runScript(grading);
  if (flooded) return { passed: false, reason: `The tests printed more than ${MAX_LOG_MB} MB.`, output };
  if (!timedOut) return { ...judge(output, instance), output };
  return {
    passed: false,
    reason: `The tests took more than ${timeoutMs / 1000} s.`,
    timed_out: true,
    output,
  };
}

/** A flood of output is the patch's doing, so it must not count as the engine's error. */
async function runScript({
  sandbox,
  signal,
  timeoutMs,
}: Grading): Promise<{ output: string; timedOut: boolean; flooded: boolean }> {
  const flood = new AbortController();
  const chunks: Buffer[] = [];
  let size = 0;
  function onOutput(chunk: Buffer): void {
    size += chunk.length;
    if (size > MAX_LOG_MB * 2 ** 20) flood.abort();
    else chunks.push(chunk);
  }
  const { timedOut } = await sandbox
    .exec(["bash", SCRIPT], { timeoutMs, onOutput, signal: AbortSignal.any([signal, flood.signal]) })
    .catch((error: unknown) => {
      if (error !== flood.signal.reason) throw error;
      return { timedOut: false };
    });
  return { output: Buffer.concat(chunks).toString(), timedOut, flooded: flood.signal.aborted };
}
