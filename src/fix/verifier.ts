import { chmodSync, mkdirSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { Tally } from "../agent/check.js";
import type { Emit } from "../agent/events.js";
import type { Redactor } from "../agent/redactor.js";
import { applyPatch } from "../check/patch.js";
import { type Check, runCheck } from "../check/run.js";
import type { Mount, Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import { removeTree, TOP } from "../workspace/layout.js";
import type { Workspace } from "../workspace/workspace.js";
import type { FixOptions } from "./options.js";
import type { Snapshot } from "./snapshot.js";

/** All that a check runs on. It is fixed before the agent starts, and none of it is within the agent's reach. */
export interface Verifier extends Pick<FixOptions, "check" | "checkTimeout" | "checkRuns"> {
  workspace: Workspace;
  /** The run's own folder. */
  dir: string;
  launch(spec: Partial<SandboxSpec>): Promise<Sandbox>;
  snapshot: Snapshot;
  redactor: Redactor;
  emit: Emit;
  signal: AbortSignal;
}

/**
 * Runs the check on the starting tree, or on that and a patch. An outcome that would be taken as proof (a failure
 * before, a pass after) must repeat, since a flaky check gives both by chance. `settled` ends the repeats early.
 */
export async function tryCheck(
  verifier: Verifier,
  patch: Buffer | undefined,
  settled: (check: Check) => boolean,
): Promise<Tally> {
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
  const { workspace, redactor, emit, signal } = verifier;
  const on = patch ? "the patch" : "the starting tree";
  emit({ type: "progress", step: `Checking ${on} in a fresh container${run > 1 ? `, run ${run}` : ""}` });
  const scratch = mkdtempSync(join(verifier.dir, "check-"));
  let started: Sandbox | undefined;
  try {
    const sandbox = await verifier.launch({ mounts: gitMounts(workspace, scratch), env: workspace.env });
    started = sandbox;
    await verifier.snapshot.restore(sandbox, signal);
    // A patch's paths start at the top of the repository, which is above a project in a subfolder.
    const exec: Sandbox["exec"] = (argv, options) => sandbox.exec(argv, { ...options, cwd: TOP });
    if (patch) await applyPatch({ ...sandbox, exec }, patch, signal);
    const check = await runCheck(sandbox, {
      command: verifier.check,
      phase: patch ? "after" : "before",
      timeout: verifier.checkTimeout,
      redactor,
      signal,
    });
    emit({ ...check, run });
    return check;
  } finally {
    await started?.close();
    removeTree(scratch);
  }
}

/**
 * The repository's history, which no sandbox can write, and an empty folder wherever the agent's sandbox has a
 * git directory mounted aside: an image saved from that sandbox has root's mount point there.
 */
function gitMounts({ mounts, gitPaths, root }: Workspace, scratch: string): Mount[] {
  return mounts.flatMap((mount, index) => {
    if (!gitPaths.includes(mount.target))
      return mount.readOnly && !mount.target.startsWith(`${root}/`) ? [mount] : [];
    const source = join(scratch, String(index));
    mkdirSync(source);
    chmodSync(source, 0o777);
    return [{ ...mount, source }];
  });
}
