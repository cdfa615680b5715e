import type { RunEvent, RunResult } from "./agent/events.js";
import { endingOf } from "./agent/result.js";
import { parseSettings, type SettingsInput } from "./config/settings.js";
import { checkedTask, projectFolder } from "./config/task.js";
import type { Tool } from "./tools/tool.js";
import { unstarted } from "./workflows/plan.js";
import { runTask } from "./workflows/run.js";

export { z } from "zod";
export type { RunEvent, RunResult } from "./agent/events.js";
export { defineTool, type Tool } from "./tools/tool.js";

/** The settings are those of the command line, in camel case. No config file or `SANDBOX_AGENT_*` setting is read. */
export interface RunOptions extends SettingsInput {
  task: string;
  /** The project's folder. By default, the current one. */
  repo?: string;
  /** Offered to the model beside the built-in tools. */
  tools?: readonly Tool[];
  /** Stops the run, which then ends as `interrupted`. */
  signal?: AbortSignal;
  /** Hears every event. The last is the result. */
  onEvent?: (event: RunEvent) => void;
  /** Answers a request for approval. Without it, whatever needs approval is refused. */
  ask?: (question: string, signal: AbortSignal) => Promise<boolean>;
}

/** Does one task in a disposable container. A failure is a result too: look at its `status`. */
export async function run(options: RunOptions): Promise<RunResult> {
  const { task, repo = ".", tools, signal, onEvent, ask, ...settings } = options;
  let checked;
  try {
    checked = { task: checkedTask(task), settings: parseSettings(settings), repo: await projectFolder(repo) };
  } catch (error) {
    return unstarted(endingOf(error), onEvent);
  }
  return runTask({ ...checked, tools, signal, onEvent, ask });
}
