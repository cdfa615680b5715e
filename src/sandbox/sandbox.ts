import type { Duplex } from "node:stream";

/** A folder in memory, outside the workspace, where the orchestrator keeps its own files in a sandbox. */
export const SCRATCH = "/.sandbox-agent";

/** The home of a user whom the image does not know. */
export const FALLBACK_HOME = "/home/sandbox";

export interface User {
  uid: number;
  gid: number;
}

export interface Mount {
  /** A path on the host. */
  source: string;
  target: string;
  readOnly: boolean;
}

/** What a back end needs to start a sandbox. */
export interface SandboxSpec {
  runId: string;
  image: string;
  /** Where the project is, inside the sandbox. */
  root: string;
  user: User;
  mounts: readonly Mount[];
  env: Readonly<Record<string, string>>;
  network: "none" | "full";
  /** Whether a relay will join its network namespace. */
  relay?: boolean;
  /** Kept for a step that installs system packages. The agent's sandbox has none. */
  capabilities?: readonly string[];
  memoryBytes: number;
  cpus: number;
  pids: number;
  /** An OCI runtime other than the engine's default, such as gVisor's. */
  runtime?: string;
}

/** A long-lived process in the sandbox: write to its stdin, read its stdout. It ends when the process does. */
export interface Channel extends Duplex {
  /** The last few kilobytes of its stderr. */
  stderr(): string;
  /** Why it ended, if the back end can tell that its connection was cut while the process ran. */
  cut?(): Error | undefined;
}

/** All that a back end provides. `exec` is built on it, once, in lanes.ts. */
export interface Container {
  /** What its back end calls it. */
  readonly id: string;
  /** Aborts, with an error that names the cause, if the container or its engine dies. */
  readonly lost: AbortSignal;
  open(argv: readonly string[]): Promise<Channel>;
  /** Removes the container and all that runs in it. Safe to call twice. */
  close(): Promise<void>;
}

export interface ExecOptions {
  stdin?: Uint8Array | string;
  /** Absolute, or relative to the workspace root, which is the default. */
  cwd?: string;
  /** After this long the command and all that it started are killed. Two minutes by default; may be Infinity. */
  timeoutMs?: number;
  /** Kills the command likewise, and rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Takes the output as it comes, in place of `ExecResult.output`. */
  onOutput?: (chunk: Buffer) => void;
  /** Also waits for children that outlive the command and still hold its output. */
  waitForChildren?: boolean;
  /** Slows a command that prints megabytes a second, so that one left running does not take a core of the host. */
  throttle?: boolean;
}

export interface ExecResult {
  exitCode: number;
  timedOut: boolean;
  /** Stdout and stderr, merged in order. Past 64 MiB the command is killed and `exec` rejects. */
  output: Buffer;
}

export interface Sandbox extends Container {
  /** Where the project is, inside the sandbox. */
  readonly root: string;
  /** Runs a command to its end. Calls may overlap. A command that fails is a result, not a rejection. */
  exec(argv: readonly string[], options?: ExecOptions): Promise<ExecResult>;
  /** Asked before a failure is taken for a verdict. The sandbox is lost if its back end has killed a process in it. */
  confirmUnharmed?(): Promise<void>;
}
