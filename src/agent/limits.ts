import type { ToolCall } from "./conversation.js";
import { RunError } from "./errors.js";
import type { History } from "./history.js";
import type { Outcome } from "./toolbox.js";

export interface Limits {
  maxTurns: number;
  /** In US dollars. */
  maxCost: number;
  /** In seconds. */
  timeout: number;
}

/** What may still be spent, counted from the moment it is made. */
export class Budget {
  /** Aborts when the time is up, so that the limit also cuts a model call or a command short. */
  readonly signal: AbortSignal;
  private readonly timer: NodeJS.Timeout;
  private readonly start: { turns: number; cost: number };

  constructor(
    private readonly limits: Limits,
    private readonly history: History,
  ) {
    const clock = new AbortController();
    const late = new RunError(
      "limit",
      `Reached the time limit of ${limits.timeout} s. Raise it with --timeout.`,
    );
    this.signal = clock.signal;
    this.timer = setTimeout(() => clock.abort(late), limits.timeout * 1000).unref();
    this.start = { turns: history.turns, cost: history.knownCost };
  }

  check(): void {
    const { maxTurns, maxCost } = this.limits;
    this.signal.throwIfAborted();
    if (this.history.turns - this.start.turns >= maxTurns) {
      throw new RunError("limit", `Reached the turn limit of ${maxTurns}. Raise it with --max-turns.`);
    }
    if (this.history.knownCost - this.start.cost >= maxCost) {
      throw new RunError("limit", `Reached the cost limit of $${maxCost}. Raise it with --max-cost.`);
    }
  }

  close(): void {
    clearTimeout(this.timer);
  }
}

const MAX_REPEATS = 5;

/** Ends a run whose turns keep going wrong in the same way. It counts turns, so the model sees each error. */
export class Stalls {
  private kind: string | undefined;
  private count = 0;

  afterCalls(calls: readonly ToolCall[], outcomes: readonly Outcome[]): void {
    if (outcomes.every((outcome) => outcome.invalid)) return this.repeat("made invalid tool calls");
    if (outcomes.every((outcome) => outcome.isError)) {
      const same = JSON.stringify(calls.map(({ name, input }) => [name, input]));
      return this.repeat(`repeated the same failing ${calls[0]?.name} call`, same);
    }
    this.kind = undefined;
  }

  repeat(what: string, kind: string = what): void {
    this.count = kind === this.kind ? this.count + 1 : 1;
    this.kind = kind;
    if (this.count >= MAX_REPEATS) {
      throw new RunError("limit", `Stopped because the model ${what} in ${MAX_REPEATS} turns running.`);
    }
  }
}
