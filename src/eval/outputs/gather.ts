import { readdir, realpath } from "node:fs/promises";
import { join } from "node:path";
import { RunError } from "../../agent/errors.js";
import { readManifest } from "../store.js";
import { type Folder, openFolder, type Shards } from "./results.js";
import { differences } from "./set-up.js";

/** Sorts folders into one batch or two, in the order given. Shards of one batch go together. */
export async function gatherBatches(dirs: readonly string[]): Promise<[Shards] | [Shards, Shards]> {
  const batches: Shards[] = [];
  const seen = new Set<string>();
  for (const dir of dirs) {
    for (const folder of await foldersAt(dir)) {
      const real = await realpath(folder.dir);
      if (seen.has(real))
        throw new RunError("invalid", `${folder.dir} is named twice. Name each folder once.`);
      seen.add(real);
      const batch = batches.find((shards) => shards.every((shard) => areSiblings(shard, folder)));
      if (batch) batch.push(folder);
      else batches.push([folder]);
    }
  }

  const [a, b, ...more] = batches;
  if (!a) throw new RunError("invalid", "Name a folder that `eval --out` wrote.");
  if (!b) return [a];
  // Two jobs that ran one shard are a mistake, not something to compare with the rest.
  const twin = b.length === 1 && a.length > 1 && a.find((shard) => areTwins(shard, b[0]));
  if (twin) {
    const apart = `${twin.dir} and ${b[0].dir} cannot be merged, since both are shard ${shardOf(twin)}.`;
    throw new RunError("invalid", `${apart} Name only one of them.`);
  }
  const ids = new Set(a.flatMap(({ manifest }) => manifest.tasks.map(({ id }) => id)));
  const overlap = b.some(({ manifest }) => manifest.tasks.some(({ id }) => ids.has(id)));
  if (overlap && more.length === 0) return [a, b];
  const problem = overlap
    ? `These are ${batches.length} batches (${batches.map(([{ dir }]) => dir).join(", ")}), and only two can be compared.`
    : `${a[0].dir} and ${b[0].dir} have no task in common, so they cannot be compared.`;
  throw new RunError("invalid", `${problem} ${whyApart(a[0], b[0])}`.trim());
}

/** A folder that is no batch may hold some, as when a CI job has downloaded each shard into it. */
async function foldersAt(dir: string): Promise<Folder[]> {
  if (await readManifest(dir)) return [await openFolder(dir)];
  const folders: Folder[] = [];
  for (const name of (await readdir(dir).catch((): string[] => [])).sort()) {
    const manifest = await readManifest(join(dir, name));
    if (manifest) folders.push({ dir: join(dir, name), manifest });
  }
  return folders.length > 0 ? folders : [await openFolder(dir)];
}

function areSiblings({ manifest: a }: Folder, { manifest: b }: Folder): boolean {
  if (!a.shard || a.shard.count !== b.shard?.count || a.shard.index === b.shard.index) return false;
  return differences(a, b).length === 0;
}

function areTwins(a: Folder, b: Folder): boolean {
  return shardOf(a) === shardOf(b) && differences(a.manifest, b.manifest).length === 0;
}

function shardOf({ manifest: { shard } }: Folder): string | null {
  return shard && `${shard.index}/${shard.count}`;
}

function whyApart({ manifest: a }: Folder, { manifest: b }: Folder): string {
  if (!a.shard || !b.shard) return "";
  const named = differences(a, b).map(({ name, a, b }) => `${name} is ${a} in one and ${b} in the other`);
  if (a.shard.count !== b.shard.count)
    named.push(`one is of ${a.shard.count} shards and the other of ${b.shard.count}`);
  return named.length > 0 ? `They cannot be merged as shards, since ${named.join("; ")}.` : "";
}
