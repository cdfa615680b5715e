import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, RunError } from "../agent/errors.js";
import { type Emit, isTransient, type RunEvent } from "../agent/events.js";
import { History } from "../agent/history.js";
import type { Redactor } from "../agent/redactor.js";
import { Journal, JOURNAL_FILE, readJournal } from "./journal.js";
import { type Lock, takeLock } from "./lock.js";
import { RUN_LOCK } from "./store.js";

/** The one path that a run's events take: redacted, then into its history, its journal and its listener. */
export class Recorder {
  readonly history = new History();
  private readonly failure = new AbortController();
  /** Aborts if the journal cannot be written, since work that leaves no record cannot be undone or resumed. */
  readonly failed: AbortSignal = this.failure.signal;
  private readonly journal: Journal;
  private closed = false;

  private constructor(
    readonly dir: string,
    private readonly lock: Lock,
    private readonly redactor: Redactor,
    private readonly listener: Emit,
  ) {
    this.journal = new Journal(join(dir, JOURNAL_FILE));
  }

  /** Goes on from whatever the folder's journal already holds. */
  static async open(dir: string, redactor: Redactor, listener: Emit): Promise<Recorder> {
    await mkdir(dir, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
      throw new RunError(
        "error",
        `Cannot keep the run: ${messageOf(error)}. Set SANDBOX_AGENT_HOME to another folder.`,
      );
    });
    const lock = await takeLock(join(dir, RUN_LOCK));
    if ("pid" in lock) throw new RunError("invalid", `That run is still going, in process ${lock.pid}.`);
    let recorder: Recorder | undefined;
    try {
      recorder = new Recorder(dir, lock, redactor, listener);
      for await (const event of readJournal(join(dir, JOURNAL_FILE))) recorder.history.apply(event);
      return recorder;
    } catch (error) {
      if (recorder) recorder.close();
      else lock.release();
      throw error;
    }
  }

  readonly emit = (raw: RunEvent): void => {
    if (this.closed) return;
    const event = this.redactor.event(raw);
    this.history.apply(event);
    // After a gap, only the result may follow: anything else would make a history that no server accepts.
    if (!isTransient(event) && (!this.failed.aborted || event.type === "result")) {
      try {
        this.journal.append(event);
      } catch (error) {
        this.failure.abort(error);
      }
    }
    try {
      this.listener(event);
    } catch (error) {
      this.failure.abort(new RunError("error", `onEvent failed: ${messageOf(error)}`, { cause: error }));
    }
  };

  close(): void {
    this.closed = true;
    this.journal.close();
    this.lock.release();
  }
}
