import type { FixResult } from "../agent/check.js";
import { clipLine } from "../agent/clip.js";
import { messageOf, RunError } from "../agent/errors.js";
import { checkPatch, PatchRejected } from "../check/patch.js";
import { Folder } from "../workspace/folder.js";
import { loadState } from "../workspace/state.js";
import { applyRun } from "../workspace/stored.js";
import { commitPatch, type Target } from "./commit.js";
import { splitPatch } from "./sections.js";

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
  // A commit is its own proof that the patch fits.
  if (!target) await checkFit(patch, dir);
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

/**
 * The patch was verified on the tree that the setup left. Where it undoes the setup's work, applying it would do
 * nothing and seem to succeed, and the check would fail again after the next setup.
 */
async function checkFit(patch: Buffer, dir: string): Promise<void> {
  const state = await loadState(dir);
  if (!state) return;
  const folder = new Folder(state.repo);
  const above = state.prefix === "" ? 0 : state.prefix.length + 1;
  const files = splitPatch(patch).flatMap(({ path, change }) => {
    const file = change === "added" ? undefined : folder.read(path.slice(above));
    return file ? [{ path, mode: file.mode, content: file.bytes }] : [];
  });
  await checkPatch(files, patch).catch((error: unknown) => {
    if (!(error instanceof PatchRejected)) throw error;
    throw new RunError(
      "error",
      `The patch was verified, but does not fit your files (${error.message.replace(/\s+/g, " ")}). ` +
        "It may change what --setup writes, or lines that were edited meanwhile. See it with `sandbox-agent diff`.",
    );
  });
}
