import { checkedTask } from "../config/task.js";
import { findRun, runIds } from "../runs/store.js";
import { planToResume, resumeTask } from "../workflows/resume.js";
import type { Context } from "./context.js";

export async function resumeRun(context: Context): Promise<number> {
  const { output, signal, operands } = context;
  const [wanted, said] = (await namesRun(operands)) ? operands : [undefined, operands[0]];
  const message = said === undefined ? undefined : checkedTask(said);
  const run = await findRun(wanted, context.repo);
  const stored = await planToResume(run, (settings) => context.settings(settings));
  const terminal = await context.terminal();
  const plan = { ...stored, signal, onEvent: output.emit, ask: terminal?.ask };
  if (plan.workflow === "chat" && terminal) return (await import("./chat.js")).chatOn(context, plan, message);
  if (plan.workflow === "fix") {
    const text =
      "`resume` carries on the conversation, but does not verify its work. Run `fix` again for that.";
    output.emit({ type: "notice", level: "warning", text });
  }
  return (await resumeTask(plan, message)).exit_code;
}

/** A lone operand is the message, unless it is or looks like a run's id. */
async function namesRun([first, second]: string[]): Promise<boolean> {
  if (!first || second !== undefined) return true;
  return (
    /^[0-9a-f]+$/.test(first) && (/\d/.test(first) || (await runIds()).some((id) => id.startsWith(first)))
  );
}
