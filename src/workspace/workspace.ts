import { stat } from "node:fs/promises";
import type { ChangedFile } from "../agent/events.js";
import type { Watch } from "../backend/watch.js";
import type { Mount, Sandbox, User } from "../sandbox/sandbox.js";

/** Where the project is: the user's folder itself, a copy of it, or a folder that the image has. */
export type Source = { kind: "mount" | "copy"; repo: string } | { kind: "image"; root: string; user: User };

export interface WorkspaceOptions extends Watch {
  source: Source;
  /** A stream of tar archives stands in for mounts on a back end that cannot see this machine's folders. */
  transfer: "bind" | "stream";
  runId: string;
  /** The run's own folder. If it holds a workspace's state already, that work goes on. */
  stateDir: string;
  secretFiles: readonly string[];
  reveal: readonly string[];
}

/** Where the project is, as whom, and how its changes come home. */
export interface Workspace {
  /** Inside the sandbox. */
  readonly root: string;
  /** The folder of this machine that is mounted at `root`, if one is. */
  readonly hostDir: string | undefined;
  readonly owner: User;
  readonly mounts: readonly Mount[];
  readonly env: Readonly<Record<string, string>>;
  /** For the system prompt, one sentence each. */
  readonly facts: readonly string[];
  /** Puts the project into the sandbox, or checks that it is there. Rejects with `MountsRefused` if not. */
  attach(sandbox: Sandbox): Promise<void>;
  /** Before each tool that may change files. What changed since the last turn's tools is not the agent's. */
  beforeTools(): Promise<void>;
  /** Starts a checkpoint, which overlaps the next model call. */
  afterTools(turn: number): void;
  changes(): Promise<ChangedFile[]>;
  /** The agent's changes so far, as `git apply` takes them; only those to `paths`, if given. */
  patch(paths?: readonly string[]): Promise<Buffer>;
  /** Takes the last checkpoint. The sandbox may be lost by now. `changes` and `patch` still work afterwards. */
  finish(): Promise<{ changes: ChangedFile[]; notes: string[] }>;
  /** Called when the sandbox is gone. */
  close(): Promise<void>;
}

export async function openWorkspace({ source }: WorkspaceOptions): Promise<Workspace> {
  const hostDir = source.kind === "image" ? undefined : source.repo;
  const root = source.kind === "image" ? source.root : "/workspace";
  const { uid, gid } = source.kind === "image" ? source.user : await stat(source.repo);
  return {
    root,
    hostDir,
    owner: { uid, gid },
    mounts: hostDir ? [{ source: hostDir, target: root, readOnly: false }] : [],
    env: {},
    facts: [],
    attach: async () => {},
    beforeTools: async () => {},
    afterTools: () => {},
    changes: async () => [],
    patch: async () => Buffer.alloc(0),
    finish: async () => ({ changes: [], notes: [] }),
    close: async () => {},
  };
}
