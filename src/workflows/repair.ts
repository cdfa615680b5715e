import { createHash } from "node:crypto";
import type { FixResult, Tally } from "../agent/check.js";
import { messageOf, RunError } from "../agent/errors.js";
import { candidateOf, type Rules } from "../fix/candidate.js";
import { missingIn, reachOf, scriptsOf, wordsOf } from "../fix/command.js";
import { briefing, feedback, whyNotFixed } from "../fix/messages.js";
import type { FixOptions } from "../fix/options.js";
import { matcher } from "../fix/patterns.js";
import { Snapshot } from "../fix/snapshot.js";
import { tryCheck, type Verifier } from "../fix/verifier.js";
import { debug } from "../log.js";
import { TOP } from "../workspace/layout.js";
import type { Session } from "./session.js";

/** How far a fix has come. It is kept up to date, since a run can end at any point. */
export interface Progress {
  fix: FixResult;
  patch: Buffer;
  /** The patch as text, redacted. */
  diff: string;
}

const INSTALL = "If the name is right, install it with --setup, or choose an --image that has it.";

/** Gives the summary if the check passes, before or after the agent's work. Any other ending is thrown. */
export async function repair(session: Session, options: FixOptions, progress: Progress): Promise<string> {
  const { station, redactor, emit, dir, budget } = session.parts;
  const signal = AbortSignal.any([session.parts.signal, budget.signal]);
  const { workspace } = station;
  const { fix } = progress;
  fix.command = redactor.text(options.check);

  emit({ type: "progress", step: "Taking a snapshot of the starting tree" });
  const snapshot = await Snapshot.take(station.sandbox, [workspace.root, ...workspace.gitPaths], dir, signal);
  try {
    const verifier: Verifier = {
      ...options,
      workspace,
      dir,
      launch: (spec) => station.launch(spec),
      snapshot,
      redactor,
      emit,
      signal,
    };
    const absent = ({ output }: { output: string }): string | undefined =>
      missingIn(output).find((name) => wordsOf(options.check).includes(name));
    const before = await tryCheck(verifier, undefined, (check) => check.passed || !!absent(check));
    fix.before = before;
    if (before.passed) {
      fix.verdict = "already_passing";
      return "The check passes already, so the model was not called.";
    }
    const name = absent(before);
    if (name) throw new RunError("invalid", `The check cannot run: the sandbox has no "${name}". ${INSTALL}`);
    const [missing] = before.exit_code === 127 ? missingIn(before.output) : [];
    if (missing) {
      emit({ type: "notice", level: "warning", text: `The check cannot find "${missing}". ${INSTALL}` });
    }

    if (before.passes === 0) await attempts(session, verifier, options, progress, briefing(options, before));
    if (fix.after?.passed) {
      fix.verdict = "fixed";
      return fix.answer || "The check passes with the patch.";
    }
    if (before.passes > 0 || fix.after?.passes) fix.verdict = "flaky";
    throw new RunError("check_failed", whyNotFixed(fix));
  } finally {
    await snapshot.close();
  }
}

async function attempts(
  session: Session,
  verifier: Verifier,
  options: FixOptions,
  progress: Progress,
  first: string,
): Promise<void> {
  const { station, redactor } = session.parts;
  const { fix } = progress;
  const rules: Rules = {
    prefix: `${station.workspace.root}/`.slice(TOP.length + 1),
    isTest: matcher(options.tests),
    checkWords: reachOf(options.check, await scriptsOf(station.sandbox, verifier.signal)),
    allowTestEdits: options.allowTestEdits,
    redactor,
  };
  // A patch that has failed gets no second try, in which a flaky check could pass it.
  const tried = new Map<string, Tally>();
  const key = (): string => createHash("sha256").update(progress.patch).digest("hex");
  async function collect(): Promise<void> {
    const { patch, leftOut, review } = candidateOf(await station.workspace.patch(), rules);
    Object.assign(progress, { patch, diff: redactor.text(patch.toString()) });
    Object.assign(fix, { left_out: leftOut, review, after: tried.get(key()) ?? null });
  }

  try {
    while (!fix.after?.passed && fix.attempts < options.attempts) {
      const text = fix.attempts === 0 ? first : feedback(fix);
      fix.attempts += 1;
      fix.answer = await session.work(text, { from: "orchestrator" });
      await collect();
      if (fix.after || progress.patch.length === 0) continue;
      fix.after = await tryCheck(verifier, progress.patch, (check) => !check.passed);
      tried.set(key(), fix.after);
    }
  } catch (error) {
    await collect().catch((reason: unknown) => debug("patch not collected", { reason: messageOf(reason) }));
    throw error;
  } finally {
    // Whatever the sandbox writes from now on, the run's change is the patch that was judged.
    await station.workspace.keepOnly(progress.patch);
  }
}
