import { basename, dirname, join, resolve } from "node:path";
import { RunError } from "../../agent/errors.js";
import { isPage, REPORT_FILE, writePage } from "../../report/write.js";
import { readManifest } from "../store.js";
import { batchPage } from "./batch-page.js";
import { type Comparison, compare } from "./comparison.js";
import { comparisonPage, type Side } from "./comparison-page.js";
import { gatherBatches } from "./gather.js";
import { writeTotals } from "./index.js";
import { resultsOf, type Shards } from "./results.js";
import { type Summary, summarise } from "./summary.js";

export interface Written {
  path: string;
  /** One, or the two that were compared. */
  summaries: Summary[];
  comparison?: Omit<Comparison, "tasks">;
}

/** Reports on a batch, merges its shards, or compares two batches: whichever the folders turn out to be. */
export async function reportOnBatches(dirs: readonly string[], out: string | undefined): Promise<Written> {
  const [first, second] = await gatherBatches(dirs);
  if (second) {
    const [a, b] = [await sideOf(first, second), await sideOf(second, first)];
    const { tasks, ...comparison } = await compare(a.results, b.results);
    const page = comparisonPage(a, b, { tasks, ...comparison });
    const path = await writePage(await unclaimed(out ?? "comparison.html"), page);
    return { path, summaries: [a.summary, b.summary], comparison };
  }

  const results = resultsOf(first);
  const [{ dir }, ...others] = first;
  const merging = others.length > 0;
  const target = out ?? (merging ? "merged" : dir);
  if (merging || resolve(target) !== resolve(dir)) await unclaimed(target);
  if (merging && !isPage(target)) {
    return { path: resolve(target, REPORT_FILE), summaries: [await writeTotals(results, target)] };
  }
  const summary = await summarise(results);
  const file = out === undefined ? join(dir, REPORT_FILE) : target;
  return { path: await writePage(file, batchPage(results, summary)), summaries: [summary] };
}

/** A batch's own results are never replaced with another's. */
async function unclaimed(out: string): Promise<string> {
  if (isPage(out) || !(await readManifest(out))) return out;
  throw new RunError(
    "invalid",
    `${out} holds a batch, whose files would be replaced. Give --out another path.`,
  );
}

async function sideOf(shards: Shards, other: Shards): Promise<Side> {
  const results = resultsOf(shards);
  return { name: nameOf(shards, other), results, summary: await summarise(results) };
}

/** As little of its path as tells a batch from the other. Shards go by the folder that holds them. */
function nameOf(shards: Shards, other: Shards): string {
  const homeOf = ([{ dir }, ...more]: Shards): string => resolve(dir, more.length > 0 ? ".." : ".");
  const [own, theirs] = [homeOf(shards), homeOf(other)];
  if (own === theirs) return basename(shards[0].dir);
  return basename(own) === basename(theirs) ? join(basename(dirname(own)), basename(own)) : basename(own);
}
