import { afterAll, beforeAll, onTestFinished } from "vitest";
import type { Sandbox, SandboxSpec } from "../../src/sandbox/sandbox.js";
import { toolsOn } from "../support/sandbox.js";

/** A back end and an image to hold to the suite. */
export interface Target {
  /** BusyBox has no bash, git or Python. */
  image: "debian" | "busybox";
  /** Whether a spec may have `mounts`. */
  canMount: boolean;
  /** Whether a spec's `pids` is kept to. A pod has no such field, and no fork bomb is safe without one. */
  canLimitProcesses: boolean;
  /** Whether a closed network has no interface. A pod's is closed by a policy, which its own tests cover. */
  canDropInterface: boolean;
  /** Starts a sandbox whose /workspace is empty and writable. The caller closes it. */
  start(spec?: Partial<SandboxSpec>): Promise<Sandbox>;
  /** Removes a sandbox behind its orchestrator's back. */
  remove(id: string): Promise<void>;
}

/** Not root, and unknown to either image. */
export const OWNER = { uid: 1234, gid: 1234 };

export type Tools = Awaited<ReturnType<typeof toolsOn>> & { sandbox: Sandbox };
type ToolOptions = Parameters<typeof toolsOn>[1];

/** One sandbox, run as OWNER, for all the tests of the enclosing `describe`. Its fields are set before they run. */
export function sharedTools(target: Target, spec: Partial<SandboxSpec> = {}, options?: ToolOptions) {
  const tools = {} as Tools;
  beforeAll(async () => {
    tools.sandbox = await target.start({ user: OWNER, ...spec });
    Object.assign(tools, await toolsOn(tools.sandbox, options));
  });
  afterAll(() => tools.sandbox?.close());
  return tools;
}

/** A sandbox, run as OWNER, for the current test alone. */
export async function ownTools(target: Target, spec: Partial<SandboxSpec> = {}, options?: ToolOptions) {
  const sandbox = await target.start({ user: OWNER, ...spec });
  onTestFinished(() => sandbox.close());
  return { sandbox, ...(await toolsOn(sandbox, options)) };
}
