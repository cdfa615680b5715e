import { resolve } from "node:path";
import { RunError } from "../agent/errors.js";
import { variableOf } from "../config/options.js";
import { parseValue } from "../config/settings.js";
import { amount, choice, count, duration } from "../config/values.js";
import { DEFAULTS } from "./defaults.js";
import { parseShard, type Selection } from "./inputs/select.js";
import { type AgentKind, AGENTS, type Manifest } from "./records.js";

/** What a batch is asked to do, apart from the settings that it shares with a run. */
export interface BatchOptions extends Selection {
  tasks: string;
  out: string;
  agent: AgentKind;
  attempts: number;
  concurrency: number;
  shard: Manifest["shard"];
  /** In seconds. Without it, a task has its own or else the default. */
  checkTimeout?: number;
  /** In US dollars, over every run of the batch. */
  maxTotalCost?: number;
  removeImages: boolean;
}

export function parseOptions(
  tasks: string | undefined,
  flags: Record<string, string | string[] | boolean | undefined>,
  env: Record<string, string | undefined>,
): BatchOptions {
  const example = "as in: sandbox-agent eval tasks.jsonl --out results";
  if (!tasks) throw new RunError("invalid", `Name a task list, ${example}`);
  if (typeof flags.out !== "string" && !flags["dry-run"]) {
    throw new RunError("invalid", `Name a folder for the results with --out, ${example}`);
  }

  function read<Value>(flag: string, schema: Parameters<typeof parseValue<Value>>[0]): Value | undefined {
    const variable = variableOf(flag.replaceAll("-", "_"));
    const given = flags[flag] ?? (env[variable]?.trim() || undefined);
    if (given === undefined) return undefined;
    const value = /^\s*-?\d*\.?\d+\s*$/.test(String(given)) ? Number(given) : given;
    return parseValue(schema, value, flags[flag] === undefined ? variable : `--${flag}`);
  }

  return {
    tasks,
    out: resolve(String(flags.out ?? "results")),
    ids: Array.isArray(flags.id) ? flags.id : [],
    limit: read("limit", count(1, 100_000)),
    agent: read("agent", choice(...AGENTS)) ?? "model",
    attempts: read("attempts", count(1, 1000)) ?? 1,
    concurrency: read("concurrency", count(1, 256)) ?? DEFAULTS.concurrency,
    shard: typeof flags.shard === "string" ? parseShard(flags.shard) : null,
    checkTimeout: read("check-timeout", duration()),
    maxTotalCost: read("max-total-cost", amount(0.000_001, 10_000_000)),
    removeImages: flags["remove-images"] === true,
  };
}
