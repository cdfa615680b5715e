import type { FixResult } from "../agent/check.js";
import { RunError } from "../agent/errors.js";
import type { RunResult } from "../agent/events.js";
import { endingOf } from "../agent/result.js";
import { commitTarget } from "../fix/commit.js";
import { deliver } from "../fix/deliver.js";
import { notesOn } from "../fix/messages.js";
import type { FixOptions } from "../fix/options.js";
import { conduct, type RunPlan } from "./lifecycle.js";
import { type Progress, repair } from "./repair.js";

export type FixPlan = Pick<RunPlan, "settings" | "repo" | "signal" | "onEvent" | "backend">;

/**
 * Makes a failing check pass. The agent works on a copy, so only a verified patch ever reaches the user's files.
 * It rejects if the commit that was asked for cannot be made. `diff` is the patch as text, redacted.
 */
export async function fixCheck(
  plan: FixPlan,
  options: FixOptions,
): Promise<{ result: RunResult; diff: string }> {
  const { repo, settings } = plan;
  const { check, commit, branch } = options;
  if (commit && branch === undefined && settings.copy) {
    throw new RunError("invalid", "--commit changes your files, and --copy leaves them alone. Use --branch.");
  }
  const target = commit || branch !== undefined ? await commitTarget(repo, branch) : undefined;
  const fix: FixResult = {
    verdict: "not_fixed",
    command: check,
    attempts: 0,
    before: null,
    after: null,
    answer: "",
    left_out: [],
    review: [],
    applied: false,
    commit: null,
    branch: null,
  };
  const progress: Progress = { fix, patch: Buffer.alloc(0), diff: "" };

  async function conclude(result: RunResult, dir: string): Promise<RunResult> {
    let end = {};
    try {
      if (result.status === "completed" && fix.verdict === "fixed") {
        Object.assign(fix, await deliver({ ...progress, dir, target, apply: !settings.copy }));
      }
    } catch (error) {
      end = endingOf(error);
    }
    return { ...result, ...end, notes: [...notesOn(fix), ...result.notes], fix };
  }

  const result = await conduct(
    {
      ...plan,
      workflow: "fix",
      task: `Fix ${check}`,
      source: { kind: "copy", repo },
      modelOptional: true,
      conclude,
    },
    (session) => repair(session, options, progress),
  );
  return { result, diff: progress.diff };
}
