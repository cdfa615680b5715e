import { compact } from "../agent/compaction.js";
import { RunError } from "../agent/errors.js";
import { checkedTask } from "../config/task.js";
import type { Session } from "./session.js";

/** A session that outlasts its messages: one that fails or is interrupted leaves the conversation whole. */
export class Chat {
  #current?: AbortController;

  constructor(readonly session: Session) {}

  /** Each message has the whole of the limits to itself. */
  say(text: string): Promise<void> {
    return this.#attempt(async (signal) => {
      this.session.renewBudget();
      await this.session.work(checkedTask(text), { signal });
    });
  }

  compact(): Promise<void> {
    return this.#attempt(async (signal) => {
      const done = await compact(
        await this.session.ready(),
        AbortSignal.any([signal, this.session.parts.signal]),
      );
      if (!done) this.#tell("info", "There is nothing to compact yet.");
    });
  }

  async undo(): Promise<void> {}

  interrupt(): void {
    this.#current?.abort(new RunError("interrupted", "Interrupted. The conversation is kept."));
  }

  async #attempt(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    this.#current = new AbortController();
    try {
      await work(this.#current.signal);
    } catch (error) {
      this.session.parts.signal.throwIfAborted();
      if (!(error instanceof RunError)) throw error;
      this.#tell("warning", error.message);
    } finally {
      this.#current = undefined;
    }
  }

  #tell(level: "info" | "warning", text: string): void {
    this.session.parts.emit({ type: "notice", level, text });
  }
}
