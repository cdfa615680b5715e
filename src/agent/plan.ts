import type { PlanStep } from "./events.js";

const BOXES = { pending: "[ ]", in_progress: "[>]", done: "[x]" } as const;

export function formatPlan(steps: readonly PlanStep[]): string {
  return steps.map(({ step, status }) => `${BOXES[status]} ${step}`).join("\n");
}
