import { DEFAULTS } from "../../eval/defaults.js";
import { FLAG_KEYS, type Key } from "../../config/options.js";
import { type Command, type Flag, settingFlags } from "../command.js";

/** These have no meaning where nobody watches and every attempt has a copy. */
const NOT_OFFERED: Key[] = ["approve", "publish", "copy", "patch", "devcontainerBuild"];

const shared = settingFlags(FLAG_KEYS.filter((key) => !NOT_OFFERED.includes(key)));

function reworded(name: string, changes: Partial<Flag>): Command["flags"] {
  return { [name]: { type: "text", help: "", ...shared[name], ...changes } };
}

const BATCH_FLAGS: Command["flags"] = {
  out: { type: "text", help: "The folder for the results; a batch that is there is continued" },
  agent: { type: "text", help: "Who works: model, oracle (the solution) or nop (nobody)", default: "model" },
  attempts: { type: "number", help: "Attempts at each task", default: 1 },
  concurrency: { type: "number", help: "Attempts at once", default: DEFAULTS.concurrency },
  id: { type: "list", help: "Only this task; * matches anything, and ! in front leaves tasks out" },
  limit: { type: "number", help: "Only the first N tasks" },
  shard: { type: "text", help: "Only part I of N, as I/N; `report` merges the parts" },
  "check-timeout": {
    type: "text",
    help: "Time for a check",
    default: `the task's, else ${DEFAULTS.checkMinutes}m`,
  },
  "max-total-cost": { type: "number", help: "Most to spend on the whole batch, in USD" },
  "remove-images": {
    type: "switch",
    help: "Remove each image that the batch fetched, once its tasks are done",
  },
  "dry-run": { type: "switch", help: "Only check the list, and print the tasks that would run" },
};

export const evaluate: Command = {
  name: "eval",
  summary: "Run and grade a list of tasks",
  operands: {
    tasks: "A task list or SWE-bench records (JSON Lines, JSON, YAML, CSV, Parquet), or Harbor folders",
  },
  flags: {
    ...Object.fromEntries(
      Object.entries(BATCH_FLAGS).map(([name, flag]) => [name, { ...flag, group: "Batch" }]),
    ),
    ...shared,
    ...reworded("max-turns", { help: "Most model calls in an attempt" }),
    ...reworded("max-cost", { help: "Most to spend on an attempt, in USD" }),
    ...reworded("timeout", { help: "Time for the agent's work in an attempt, such as 90, 90s or 5m" }),
    ...reworded("network", { default: "the task's, else none" }),
    ...reworded("image", { help: "The image for tasks that name none" }),
  },
  examples: [
    ["tasks.yaml --out oracle --agent oracle", "Check that every task can be passed; needs no key"],
    ["tasks.yaml --out results --attempts 3 --max-total-cost 50", "Measure a model; run it again to go on"],
    ["verified.parquet --out part2 --shard 2/8 --remove-images", "One CI job's share of SWE-bench"],
  ],
  action: async (context) => (await import("../batch.js")).evaluateTasks(context),
};
