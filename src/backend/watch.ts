import type { Emit } from "../agent/events.js";

/** How slow work is stopped, and how it shows its progress. */
export interface Watch {
  signal: AbortSignal;
  emit: Emit;
}
