import type { Emit } from "../../agent/events.js";
import { FLAG_KEYS } from "../../config/options.js";
import { type Command, REPO_FLAG, settingFlags } from "../command.js";

export const run: Command = {
  name: "run",
  summary: "Do one task in a disposable container",
  operands: { task: "What to do, in quotes; after -- if it is spelled like a flag" },
  flags: {
    ...settingFlags(FLAG_KEYS),
    ...REPO_FLAG,
    "task-file": { type: "text", help: "Read the task from this file, or from stdin with -" },
  },
  examples: [
    ['"Fix the failing test in test/cart.test.js"', "Work on this folder"],
    ['"Upgrade to Express 5" --copy --network full', "Work on a copy, with a network"],
    ["--task-file task.md --max-cost 2 --json --patch fix.patch", "For a script"],
  ],
  async action(context) {
    const { output, repo, signal } = context;
    const settings = await context.settings();
    const task = await (await import("../task.js")).readTask(context);
    const { runTask } = await import("../../workflows/run.js");
    const terminal = await context.terminal();
    // By the end of a run, the addresses have scrolled out of sight.
    const urls: string[] = [];
    const onEvent: Emit = (event) => {
      if (event.type === "published") urls.push(event.url);
      output.emit(event);
    };
    async function keepUp(stop: AbortSignal): Promise<void> {
      if (await terminal?.ask("The agent has finished. Keep the published ports up?", stop)) {
        await terminal?.pause(`Serving ${urls.join(", ")} (press Enter to stop the sandbox) `, stop);
      }
    }
    const plan = { settings, task, repo, signal, onEvent, ask: terminal?.ask };
    return (await runTask(plan, keepUp)).exit_code;
  },
};
