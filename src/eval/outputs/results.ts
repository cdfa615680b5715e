import { RunError } from "../../agent/errors.js";
import { type AttemptPaths, attemptPaths, MANIFEST_FILE } from "../layout.js";
import type { Attempt, Manifest } from "../records.js";
import { readAttempt, readManifest } from "../store.js";

export interface Folder {
  dir: string;
  manifest: Manifest;
}

export type Shards = [Folder, ...Folder[]];

/** One batch, in one folder or in its shards' folders. */
export interface Results {
  /** The first folder's. Of several shards, it has `shard: null` and the tasks of them all. */
  manifest: Manifest;
  /** The folder that holds each task. */
  dirs: ReadonlyMap<string, string>;
  /** As "I/N". */
  missingShards: string[];
}

/** An attempt that the batch calls for. It has no record if it has not run. */
export interface Slot {
  id: string;
  attempt: number;
  paths: AttemptPaths;
  record: Attempt | undefined;
}

export async function openFolder(dir: string): Promise<Folder> {
  const manifest = await readManifest(dir);
  if (manifest) return { dir, manifest };
  throw new RunError("invalid", `${dir} has no ${MANIFEST_FILE}. Name a folder that \`eval --out\` wrote.`);
}

/** The folders must be one, or different shards of one batch. */
export function resultsOf([first, ...others]: Readonly<Shards>): Results {
  const folders = [first, ...others];
  const count = first.manifest.shard?.count ?? 1;
  const present = new Set(folders.map(({ manifest }) => manifest.shard?.index));
  // Shards take tasks in turn, so dealing them back gives the list's order.
  const dealt = folders
    .flatMap(({ dir, manifest }) =>
      manifest.tasks.map((task, at) => ({ task, dir, place: at * count + (manifest.shard?.index ?? 0) })),
    )
    .sort((a, b) => a.place - b.place);
  const dirs = new Map(dealt.map(({ task, dir }) => [task.id, dir]));
  if (others.length === 0) return { manifest: first.manifest, dirs, missingShards: [] };
  return {
    manifest: { ...first.manifest, shard: null, tasks: dealt.map(({ task }) => task) },
    dirs,
    missingShards: Array.from({ length: count }, (_, at) => at + 1)
      .filter((index) => !present.has(index))
      .map((index) => `${index}/${count}`),
  };
}

/** In the list's order, then by number. One is read at a time, so memory does not grow with the batch. */
export async function* slotsOf({ manifest, dirs }: Results, only?: number): AsyncGenerator<Slot> {
  for (const [id, dir] of dirs) {
    for (let attempt = only ?? 1; attempt <= (only ?? manifest.attempts); attempt++) {
      yield {
        id,
        attempt,
        paths: attemptPaths(dir, id, attempt),
        record: await readAttempt(dir, id, attempt),
      };
    }
  }
}
