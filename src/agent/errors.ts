export const EXIT_CODES = {
  completed: 0,
  check_failed: 1,
  refused: 1,
  invalid: 2,
  limit: 3,
  error: 4,
  interrupted: 130,
} as const;

export type Status = keyof typeof EXIT_CODES;

/** Ends a run. The message is for the user: what happened, to what, and what to do next. */
export class RunError extends Error {
  constructor(
    readonly status: Status,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The reason with which the CLI aborts a run's signal. */
export class Interrupted extends RunError {
  constructor(readonly signal: "SIGINT" | "SIGTERM") {
    super("interrupted", `Stopped by ${signal}.`);
  }
}

export class PromptTooLong extends RunError {
  constructor(
    message: string,
    /** The window, when the server's answer names it. */
    readonly windowTokens?: number,
  ) {
    super("limit", message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
