import { renameSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { messageOf, RunError } from "../agent/errors.js";
import { isPlainPath } from "./names.js";

/** Adding a field keeps it. */
const STATE_VERSION = 1;

/** A mode and a blob's id; "opaque" and a stamp, for a file whose content is not kept; or null for no file. */
const versionSchema = z
  .string()
  .regex(/^((100644|100755|120000) [0-9a-f]{40}|opaque \S+)$/)
  .nullable();

const changeSchema = z.object({
  path: z.string().refine(isPlainPath),
  before: versionSchema,
  after: versionSchema,
});

const stepSchema = z.object({
  /** A rewind is an undo inside the run, and so part of its work. The last two come after it. */
  by: z.enum(["agent", "rewind", "undo", "apply"]),
  turn: z.number(),
  changes: z.array(changeSchema),
});

const repositorySchema = z.object({
  /** The folder that holds its `.git`; empty for the workspace's own, even if that is further up. */
  path: z.string(),
  /** What its `.git` is in the workspace. */
  form: z.enum(["folder", "file", "above"]),
  /** Its object stores on the host. */
  objects: z.array(z.string()),
  sha1: z.boolean(),
});

const stateSchema = z.object({
  version: z.literal(STATE_VERSION),
  source: z.enum(["mount", "copy", "image"]),
  /** The user's folder, or the image's. */
  repo: z.string(),
  /** Where that is beneath the top of its repository. */
  prefix: z.string(),
  /** The ignore rules of the start, as one file at the top of the repository would give them. */
  rules: z.array(z.string()),
  repositories: z.array(repositorySchema),
  /** Submodules that are not checked out. */
  vacant: z.array(z.string()),
  secrets: z.array(z.string()),
  steps: z.array(stepSchema),
  /** For a copy: what was done to the user's folder. */
  home: z.array(stepSchema),
  /** The last turn that ended. */
  turn: z.number(),
  /** Whether tools have run since the last checkpoint. */
  unsettled: z.boolean(),
  /** Whether the sandbox had files of its own, rather than a mount. */
  streamed: z.boolean(),
  /** The files that differ from the index, as last seen: a path, its version and its stamp. */
  seen: z.array(z.tuple([z.string(), versionSchema, z.string()])),
});

export type Version = z.infer<typeof versionSchema>;
export type Change = z.infer<typeof changeSchema>;
export type Step = z.infer<typeof stepSchema>;
export type Repository = z.infer<typeof repositorySchema>;
export type State = z.infer<typeof stateSchema>;

export function isOpaque(version: Version): boolean {
  return version?.startsWith("opaque") ?? false;
}

export function newState(source: State["source"], repo: string): State {
  const project = { prefix: "", rules: [], repositories: [], vacant: [], secrets: [] };
  const work = { steps: [], home: [], turn: 0, unsettled: false, streamed: false, seen: [] };
  return { version: STATE_VERSION, source, repo, ...project, ...work };
}

/** A path in the workspace's part of a run's folder. */
export function stored(runDir: string, ...names: string[]): string {
  return join(runDir, "workspace", ...names);
}

export async function loadState(runDir: string): Promise<State | undefined> {
  const file = stored(runDir, "state.json");
  try {
    const json = JSON.parse(await readFile(file, "utf8")) as { version?: unknown };
    if (Number(json.version) > STATE_VERSION) throw new Error("a newer sandbox-agent wrote it. Upgrade");
    const parsed = stateSchema.safeParse(json);
    if (parsed.success) return parsed.data;
    throw new Error(`it is damaged at "${parsed.error.issues[0]?.path.join(".")}"`);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new RunError("error", `Cannot read the run's checkpoints in ${file}: ${messageOf(error)}.`);
  }
}

/** Synchronous, since it is done twice a turn and the thread pool would double its cost. Hold the run's lock. */
export function saveState(runDir: string, state: State): void {
  const file = stored(runDir, "state.json");
  writeFileSync(`${file}.new`, JSON.stringify(state));
  renameSync(`${file}.new`, file);
}
