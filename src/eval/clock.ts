import { RunError } from "../agent/errors.js";

/** An attempt's time limit. It can be put back, since a wait for a busy model service is not the agent's doing. */
export class Clock {
  private readonly controller = new AbortController();
  readonly signal: AbortSignal = this.controller.signal;
  private endsAt: number;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly seconds: number) {
    this.endsAt = performance.now() + seconds * 1000;
    this.tick();
  }

  extend(ms: number): void {
    this.endsAt += ms;
  }

  close(): void {
    clearTimeout(this.timer);
  }

  private tick(): void {
    const left = this.endsAt - performance.now();
    if (left > 0) this.timer = setTimeout(() => this.tick(), left);
    else
      this.controller.abort(
        new RunError("limit", `Reached the time limit of ${this.seconds} s. Raise it with --timeout.`),
      );
  }
}
