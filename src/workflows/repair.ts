import type { FixResult, Trial } from "../agent/check.js";
import { messageOf, RunError } from "../agent/errors.js";
import { candidateOf, type Rules } from "../fix/candidate.js";
import { missingIn, reachOf, scriptsOf, wordsOf } from "../fix/command.js";
import { briefing, feedback, whyNotFixed } from "../fix/messages.js";
import type { FixOptions } from "../fix/options.js";
import { matcher } from "../fix/patterns.js";
import { Snapshot } from "../fix/snapshot.js";
import { tryCheck, type Verifier, variablesOf } from "../fix/verifier.js";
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
  const variables = await variablesOf(station.shell, signal);
  const snapshot = await Snapshot.take(station.sandbox, workspace.gitPaths, dir, signal);
  try {
    // The repository's history, which no sandbox can write.
    const mounts = workspace.mounts.filter(
      ({ readOnly, target }) => readOnly && !target.startsWith(`${workspace.root}/`),
    );
    const launch: Verifier["launch"] = () => station.launch({ mounts, env: workspace.env });
    const verifier: Verifier = {
      ...options,
      launch,

      snapshot,
      variables,
      redactor,
      emit,
      signal,
    };
    const before = await tryCheck(
      verifier,
      undefined,
      (check) => check.passed || absent(options, check) !== undefined,
    );
    fix.before = before;
    if (before.passed) {
      fix.verdict = "already_passing";
      return "The check passes already, so the model was not called.";
    }
    const name = absent(options, before);
    if (name) throw new RunError("invalid", `The check cannot run: the sandbox has no "${name}". ${INSTALL}`);
    const [missing] = before.exit_code === 127 ? missingIn(before.output) : [];
    if (missing)
      emit({ type: "notice", level: "warning", text: `The check cannot find "${missing}". ${INSTALL}` });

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

/** What the command itself names, and the sandbox does not have. */
function absent(
  { check }: FixOptions,
  { output, passed }: Pick<Trial, "output" | "passed">,
): string | undefined {
  return passed ? undefined : missingIn(output).find((name) => wordsOf(check).includes(name));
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
  /** Whether the patch is a new one. */
  async function collect(): Promise<boolean> {
    const { patch, leftOut, review } = candidateOf(await station.workspace.patch(), rules);
    Object.assign(fix, { left_out: leftOut, review });
    if (patch.equals(progress.patch)) return false;
    Object.assign(progress, { patch, diff: redactor.text(patch.toString()) });
    fix.after = null;
    return true;
  }

  try {
    while (!fix.after?.passed && fix.attempts < options.attempts) {
      const text = fix.attempts === 0 ? first : feedback(fix);
      fix.attempts += 1;
      fix.answer = await session.work(text, { from: "orchestrator" });
      // A patch that has failed gets no second try, in which a flaky check could pass it.
      if ((await collect()) && progress.patch.length > 0) {
        fix.after = await tryCheck(verifier, progress.patch, (check) => !check.passed);
      }
    }
  } catch (error) {
    await collect().catch((reason: unknown) => debug("patch not collected", { reason: messageOf(reason) }));
    throw error;
  } finally {
    // Whatever the sandbox writes from now on, the run's change is the patch that was judged.
    await station.workspace.keepOnly(progress.patch);
  }
}
