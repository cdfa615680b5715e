import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { RunError } from "../agent/errors.js";
import { stateHome } from "../runs/home.js";
import { digestOf } from "./digest.js";
import { Problems } from "./inputs/entry.js";
import { loadTasks } from "./inputs/load.js";
import { select, shardOf } from "./inputs/select.js";
import type { BatchOptions } from "./options.js";
import { isUrl } from "./projects/git.js";
import { type Origin, originOf } from "./projects/origin.js";
import type { Manifest } from "./records.js";
import type { BatchSettings } from "./settings.js";
import type { Task } from "./task.js";

const MAX_ATTEMPTS = 1_000_000;
const OFFLINE =
  "A task that names no network has none, where Harbor would give it the internet. Tests that install their tools need --network full.";
const CUT_OFF =
  "ask for more network than the agent, and get only the agent's. Check them with --agent oracle.";

export interface PlannedTask extends Task {
  /** Covers the project's files too, where they are on this machine. */
  digest: string;
  origin?: Origin;
}

/** The tasks that this process is to run, all found to be in order. */
export interface Plan extends Pick<Manifest, "source" | "format" | "selection"> {
  tasks: PlannedTask[];
  /** The settings that a task of any shard has its own value for. */
  ownSettings: Set<string>;
  /** The real paths that no agent may see. */
  hidden: string[];
  warnings: string[];
}

export async function planBatch(
  options: BatchOptions,
  { given }: BatchSettings,
  signal: AbortSignal,
): Promise<Plan> {
  const list = await loadTasks(options.tasks);
  const chosen = select(list.entries, options);
  const entries = shardOf(chosen, options.shard);
  if (entries.length * options.attempts > MAX_ATTEMPTS) {
    const limit = MAX_ATTEMPTS.toLocaleString("en");
    throw new RunError("invalid", `A batch may have at most ${limit} attempts. Split it with --shard.`);
  }

  const hidden = [...list.hidden, await realPathToBe(options.out), await realPathToBe(stateHome())];
  const origins = new Map<string, Promise<Origin>>();
  function originFor({ project }: Task): Promise<Origin> | undefined {
    if (project.kind !== "repo" || isUrl(project.repo)) return undefined;
    const key = `${project.repo}\0${project.ref ?? ""}`;
    if (!origins.has(key)) origins.set(key, originOf(project.repo, project.ref, hidden, signal));
    return origins.get(key);
  }

  const problems = new Problems();
  const tasks: PlannedTask[] = [];
  for (const { task, where, digest, unsupported } of entries) {
    const leaveOut = `Leave it out with --id '!${task.id}'.`;
    if (unsupported) problems.add(where, `${unsupported} ${leaveOut}`);
    else if (options.agent === "oracle" && !task.solution) {
      problems.add(where, `solution is missing, and --agent oracle needs it. ${leaveOut}`);
    }
    const origin = await problems.try(where, () => originFor(task));
    tasks.push({ ...task, origin, digest: origin ? digestOf([digest, origin.digest]) : digest });
  }
  problems.throwIfAny();

  const offline =
    list.format === "harbor" && !given.includes("network") && tasks.some(({ settings }) => !settings.network);
  const cutOff = given.includes("network") ? [] : entries.filter(({ testsCutOff }) => testsCutOff);
  const unused = list.unused.slice(0, 20).map((name) => name.slice(0, 60));
  return {
    source: list.name,
    format: list.format,
    selection: {
      count: chosen.length,
      digest: digestOf(chosen.map(({ task, digest }) => [task.id, digest])),
    },
    tasks,
    hidden,
    ownSettings: new Set(
      chosen.flatMap(({ task }) =>
        Object.entries(task.settings).flatMap(([key, value]) => (value === undefined ? [] : key)),
      ),
    ),
    warnings: [
      ...(unused.length > 0 ? [`These fields are not used: ${unused.join(", ")}.`] : []),
      ...(offline ? [OFFLINE] : []),
      ...(cutOff[0]
        ? [`The tests of ${cutOff.length} of the tasks, such as ${cutOff[0].task.id}, ${CUT_OFF}`]
        : []),
    ],
  };
}

async function realPathToBe(path: string): Promise<string> {
  if (existsSync(path) || dirname(path) === path) return realpath(path);
  return join(await realPathToBe(dirname(path)), basename(path));
}
