import { EXIT_CODES, Interrupted, messageOf, RunError } from "./errors.js";
import { EVENTS_VERSION, type RunResult } from "./events.js";
import { NO_USAGE } from "./model.js";

/** How a run ended. */
export type Ending = Pick<RunResult, "status" | "exit_code" | "summary">;

export function ending(status: Ending["status"], summary: string): Ending {
  return { status, exit_code: EXIT_CODES[status], summary };
}

export function endingOf(error: unknown): Ending {
  const end = ending(error instanceof RunError ? error.status : "error", messageOf(error));
  return error instanceof Interrupted && error.signal === "SIGTERM" ? { ...end, exit_code: 143 } : end;
}

/** A result with nothing done, but for what `facts` says. */
export function resultOf(end: Ending, facts: Partial<RunResult> = {}): RunResult {
  return {
    type: "result",
    version: EVENTS_VERSION,
    run_id: null,
    ...end,
    turns: 0,
    usage: NO_USAGE,
    cost_usd: null,
    duration_ms: 0,
    changed_files: [],
    notes: [],
    ...facts,
  };
}
