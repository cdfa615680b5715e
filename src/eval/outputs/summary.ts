import { addUsage, NO_USAGE, type Usage } from "../../agent/model.js";
import { unrecordedCost } from "../costs.js";
import { BATCH_VERSION, type Manifest } from "../records.js";
import { type Results, slotsOf } from "./results.js";
import { passAtK, passInterval, type Spread, spreadOf, sum } from "./statistics.js";

/** summary.json. Fields may be added to it, but none is changed or taken away. */
export interface Summary
  extends Pick<
    Manifest,
    | "version"
    | "created_at"
    | "source"
    | "format"
    | "agent"
    | "model"
    | "shard"
    | "selection"
    | "settings"
    | "versions"
  > {
  /** Whether every attempt of every shard that was to be merged has been graded. */
  complete: boolean;
  missing_shards: string[];
  tasks: number;
  attempts_per_task: number;
  /** The sum of the next four. */
  attempts: number;
  passed: number;
  failed: number;
  errors: number;
  not_run: number;
  /** Of all attempts: an error, or one that has not run, did not pass. */
  pass_rate: number;
  /** With 95% confidence. */
  pass_rate_interval: [number, number];
  /** Of the attempts that were graded, if any was. */
  graded_pass_rate: number | null;
  /** For each k up to `attempts_per_task`. */
  pass_at_k: Record<string, number>;
  /** How many attempts ended in each way, before grading. */
  statuses: Record<string, number>;
  /** Over the attempts that ran. Null if none did, or if any price is unknown. */
  cost_usd: Spread | null;
  /** Spent besides, on tries that an error or an interruption ended. */
  discarded_cost_usd: number;
  turns: Spread | null;
  duration_ms: Spread | null;
  usage: Usage;
  /** The ids that each image's name stood for: one, unless it changed during the batch. */
  images: Record<string, string[]>;
}

export async function summarise(results: Results): Promise<Summary> {
  const { tasks, attempts: each, ...manifest } = results.manifest;
  const counts = { passed: 0, failed: 0, error: 0, not_run: 0 };
  const passesByTask = new Map(tasks.map(({ id }) => [id, 0]));
  const statuses: Summary["statuses"] = {};
  const images = new Map<string, Set<string>>();
  const [costs, turns, durations]: [number[], number[], number[]] = [[], [], []];
  let [usage, discarded] = [NO_USAGE, 0];

  for await (const { id, record, paths } of slotsOf(results)) {
    counts[record?.verdict ?? "not_run"] += 1;
    discarded += record?.discarded_cost_usd ?? (await unrecordedCost(paths));
    if (!record) continue;
    const { verdict, status, image } = record;
    if (verdict === "passed") passesByTask.set(id, (passesByTask.get(id) ?? 0) + 1);
    statuses[status] = (statuses[status] ?? 0) + 1;
    if (image) images.set(image.name, (images.get(image.name) ?? new Set<string>()).add(image.id));
    if (record.cost_usd !== null) costs.push(record.cost_usd);
    turns.push(record.turns);
    durations.push(record.duration_ms);
    usage = addUsage(usage, record.usage);
  }

  const passes = [...passesByTask.values()];
  const attempts = sum(Object.values(counts));
  const graded = counts.passed + counts.failed;
  const ks = Array.from({ length: each }, (_, at) => at + 1);
  return {
    version: BATCH_VERSION,
    complete: graded === attempts && results.missingShards.length === 0,
    missing_shards: results.missingShards,
    tasks: tasks.length,
    attempts_per_task: each,
    attempts,
    passed: counts.passed,
    failed: counts.failed,
    errors: counts.error,
    not_run: counts.not_run,
    pass_rate: counts.passed / Math.max(1, attempts),
    pass_rate_interval: passInterval(passes, each),
    graded_pass_rate: graded === 0 ? null : counts.passed / graded,
    pass_at_k: Object.fromEntries(ks.map((k) => [k, passAtK(passes, each, k)])),
    statuses,
    cost_usd: costs.length === turns.length ? spreadOf(costs) : null,
    discarded_cost_usd: discarded,
    turns: spreadOf(turns),
    duration_ms: spreadOf(durations),
    usage,
    ...(manifest as Omit<typeof manifest, "version">),
    images: Object.fromEntries([...images].map(([name, ids]) => [name, [...ids]])),
  };
}
