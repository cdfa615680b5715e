import type { RunResult } from "../agent/events.js";
import { conduct, type RunPlan } from "./lifecycle.js";

/** `keepUp` may hold the sandbox open after the answer, so that its published ports stay up. */
export function runTask(
  plan: Omit<RunPlan, "workflow">,
  keepUp?: (signal: AbortSignal) => Promise<void>,
): Promise<RunResult> {
  return conduct({ ...plan, workflow: "run" }, async (session) => {
    const answer = await session.work(plan.task);
    if (plan.settings.publish.length > 0) await keepUp?.(session.parts.signal);
    return answer;
  });
}
