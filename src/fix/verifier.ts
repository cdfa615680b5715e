import type { Trial } from "../agent/check.js";
import type { Emit } from "../agent/events.js";
import type { Redactor } from "../agent/redactor.js";
import { applyPatch } from "../check/patch.js";
import { type Check, runCheck } from "../check/run.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { Shell } from "../sandbox/shell.js";
import { TOP } from "../workspace/layout.js";
import type { FixOptions } from "./options.js";
import type { Snapshot } from "./snapshot.js";

/** All that a check runs on. It is fixed before the agent starts, and none of it is within the agent's reach. */
export interface Verifier extends Pick<FixOptions, "check" | "checkTimeout" | "checkRuns"> {
  launch(): Promise<Sandbox>;
  snapshot: Snapshot;
  /** A script that sets the variables that the setup left, such as those of an activated venv. */
  variables: string;
  redactor: Redactor;
  emit: Emit;
  signal: AbortSignal;
}

export async function variablesOf(shell: Shell, signal: AbortSignal): Promise<string> {
  const chunks: Buffer[] = [];
  await shell.run("export -p", { persist: false, signal, onOutput: (chunk) => chunks.push(chunk) });
  return Buffer.concat(chunks).toString();
}

/**
 * Runs the check on the starting tree, or on that and a patch. An outcome that would be taken as proof (a failure
 * before, a pass after) must repeat, since a flaky check gives both by chance. `settled` ends the repeats early.
 */
export async function tryCheck(
  verifier: Verifier,
  patch: Buffer | undefined,
  settled: (check: Check) => boolean,
): Promise<Trial> {
  const checks: Check[] = [];
  let last: Check;
  do {
    last = await checkAfresh(verifier, patch, checks.length + 1);
    checks.push(last);
  } while (!settled(last) && checks.length < verifier.checkRuns);
  const { passed, exit_code, timed_out, output, duration_ms } = checks.find((each) => !each.passed) ?? last;
  const passes = checks.filter((each) => each.passed).length;
  return { passed, exit_code, timed_out, output, duration_ms, runs: checks.length, passes };
}

async function checkAfresh(verifier: Verifier, patch: Buffer | undefined, run: number): Promise<Check> {
  const { redactor, emit, signal } = verifier;
  const on = patch ? "the patch" : "the starting tree";
  emit({ type: "progress", step: `Checking ${on} in a fresh container${run > 1 ? `, run ${run}` : ""}` });
  const sandbox = await verifier.launch();
  try {
    await verifier.snapshot.restore(sandbox, signal);
    // A patch's paths start at the top of the repository, which is above a project in a subfolder.
    const exec: Sandbox["exec"] = (argv, options) => sandbox.exec(argv, { ...options, cwd: TOP });
    if (patch) await applyPatch({ ...sandbox, exec }, patch, signal);
    const shell = await Shell.start(sandbox, signal);
    await shell.run(verifier.variables, { signal, onOutput: () => {} });
    const check = await runCheck(sandbox, {
      command: verifier.check,
      phase: patch ? "after" : "before",
      timeout: verifier.checkTimeout,
      shell,
      redactor,
      signal,
    });
    emit({ ...check, run });
    return check;
  } finally {
    await sandbox.close();
  }
}
