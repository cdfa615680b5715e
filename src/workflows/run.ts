import type { RunResult } from "../agent/events.js";
import { conduct, type RunPlan } from "./lifecycle.js";

export function runTask(plan: Omit<RunPlan, "workflow">): Promise<RunResult> {
  return conduct({ ...plan, workflow: "run" }, (session) => session.work(plan.task));
}
