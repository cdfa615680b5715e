import type { FixResult } from "../agent/check.js";
import { clipLine } from "../agent/clip.js";
import { messageOf, RunError } from "../agent/errors.js";
import { applyRun } from "../workspace/stored.js";
import { commitPatch, type Target } from "./commit.js";

export interface Delivery {
  fix: FixResult;
  patch: Buffer;
  /** The run's own folder. */
  dir: string;
  target: Target | undefined;
  /** Whether the patch goes into the user's files. */
  apply: boolean;
}

/** Commits and applies a verified patch: both, or neither. */
export async function deliver({
  fix,
  patch,
  dir,
  target,
  apply,
}: Delivery): Promise<Pick<FixResult, "applied" | "commit" | "branch">> {
  // None of the model's words, since a commit's message can close an issue or skip CI.
  const subject = `Make \`${clipLine(fix.command.replace(/\s+/g, " "), 100)}\` pass`;
  const message = `${subject}\n\nWritten by sandbox-agent, and verified in a fresh container.\n`;
  const commit = target && (await commitPatch(target, patch, message, dir));
  try {
    if (apply) await applyRun(dir);
  } catch (error) {
    await commit?.retract();
    const advice = "See it with `sandbox-agent diff`.";
    throw new RunError(
      "error",
      `The patch was verified, but could not be applied. ${messageOf(error)} ${advice}`,
    );
  }
  return { applied: apply, commit: commit?.id ?? null, branch: target?.branch ?? null };
}
