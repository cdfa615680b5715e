import { clip } from "../agent/clip.js";
import { compact } from "../agent/compaction.js";
import { RunError } from "../agent/errors.js";
import { checkedTask } from "../config/task.js";
import type { Session } from "./session.js";

/** A session that outlasts its messages: one that fails or is interrupted leaves the conversation whole. */
export class Chat {
  /** Why the last message got no answer, unless the user stopped it. */
  failure?: RunError;
  #current?: AbortController;
  /** The turns that had been taken before each message. */
  readonly #starts: number[] = [];

  constructor(readonly session: Session) {}

  /** Each message has the whole of the limits to itself. */
  say(text: string): Promise<void> {
    return this.#attempt(async (signal) => {
      this.session.renewBudget();
      this.#starts.push(this.session.parts.history.turns);
      const message = checkedTask(text);
      this.failure = undefined;
      await this.session.work(message, { signal }).catch((error: unknown) => {
        if (error instanceof RunError && error.status !== "interrupted") this.failure = error;
        throw error;
      });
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

  /** Takes back the changes of the last message that made any. */
  undo(): Promise<void> {
    const { station, emit } = this.session.parts;
    return this.#attempt(async () => {
      for (let turn = this.#starts.at(-1); turn !== undefined; turn = this.#starts.at(-1)) {
        const { changed } = await station.workspace.rewind(turn);
        this.#starts.pop();
        if (changed.length === 0) continue;
        const paths = clip(changed.map(({ path }) => path).join(", "), 2000);
        return emit({
          type: "message",
          from: "orchestrator",
          text: `The user took back your last changes to ${paths}.`,
        });
      }
      this.#tell(
        "info",
        "There is nothing to take back from this chat. `sandbox-agent undo` reaches earlier turns.",
      );
    });
  }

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
