import { RunError } from "../agent/errors.js";
import type { Redactor } from "../agent/redactor.js";
import type { Settings } from "../config/settings.js";
import type { Sandbox, User } from "../sandbox/sandbox.js";
import type { Shell } from "../sandbox/shell.js";
import type { Grade } from "./records.js";

/** Where a task's project comes from. */
type Project =
  /** `repo` is a real path or a git URL. */
  | { kind: "repo"; repo: string; ref?: string }
  /** Without a `root`, it is the image's working directory. Git objects later than `commit` are removed first. */
  | { kind: "image"; root?: string; user: User; commit?: string };

/** What `--agent oracle` does: apply a patch, or work in the agent's sandbox and say how it went. */
export type Solution = { patch: Uint8Array | string } | { run(work: Work): Promise<string> };

export interface Work {
  sandbox: Sandbox;
  shell: Shell;
  redactor: Redactor;
  signal: AbortSignal;
  timeoutMs: number;
}

export interface Grading extends Work {
  /** The agent's changes, perhaps none. In a fresh sandbox they are not applied yet. */
  patch: Buffer;
}

export interface Grader {
  /** A new sandbox with the project as it was at the start, or the one that the agent worked in. */
  sandbox: "fresh" | "same";
  /** In seconds, unless `--check-timeout` is given. */
  timeout?: number;
  /** A patch that does not apply and a check that times out have failed. It throws only if it cannot grade. */
  grade(grading: Grading): Promise<Grade & { output: string }>;
}

/** A check ran and gave no grade. Its output is kept, since the cause will be in it. */
export class CheckError extends RunError {
  constructor(
    message: string,
    readonly output: string,
  ) {
    super("error", message);
  }
}

/** One task, whatever format it came in. */
export interface Task {
  id: string;
  /** What the agent is told. */
  prompt: string;
  project: Project;
  /** What the task asks for, in place of the defaults. */
  settings: Partial<
    Pick<
      Settings,
      "image" | "dockerfile" | "setup" | "network" | "allowHost" | "env" | "timeout" | "memory" | "cpus"
    >
  >;
  /** The processor that its image was built for, as Docker names it, if that is known beforehand. */
  architecture?: "amd64" | "arm64";
  /** Readies each new sandbox, before the agent or the check works in it. */
  prepare?(sandbox: Sandbox, signal: AbortSignal): Promise<void>;
  solution?: Solution;
  grader: Grader;
}
