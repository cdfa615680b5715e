import { createReadStream } from "node:fs";
import { addAbortSignal } from "node:stream";
import { messageOf, RunError } from "../agent/errors.js";
import { MAX_TASK_MB } from "../config/task.js";
import { readText } from "../config/text.js";
import type { Context } from "./context.js";

/** The task: the operand, or the text of `--task-file`. Stdin is read only when one of them is `-`. */
export async function readTask({ operands: [given], flags, signal }: Context): Promise<string> {
  const file = flags["task-file"] as string | undefined;
  if (given !== undefined && file !== undefined) {
    throw new RunError("invalid", "There is both a task and --task-file. Give one of them.");
  }
  const path = given === "-" ? given : file;
  const name = path === "-" ? "The task on stdin" : `The task file ${path}`;
  let task = given;
  if (path !== undefined) {
    const source = addAbortSignal(signal, path === "-" ? process.stdin : createReadStream(path));
    task = await readText(source, name, MAX_TASK_MB).catch((error: unknown) => {
      if (error instanceof RunError) throw error;
      throw new RunError("invalid", `${name} cannot be read: ${messageOf(error)}.`);
    });
  }
  if (task?.trim()) return task;
  const what = path === undefined ? "There is no task." : `${name} is empty.`;
  throw new RunError("invalid", `${what} Say what to do, as in: sandbox-agent run "Fix the failing test".`);
}
