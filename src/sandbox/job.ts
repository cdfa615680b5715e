import type { ExecOptions, ExecResult } from "./sandbox.js";

const QUIET_MS = 1000;
const SETTLE_MS = 5000;

/** Keeps a job's output as text, in bounded memory. */
export interface JobLog {
  push(chunk: Buffer): void;
  /** What has come since the last time. */
  drain(): string;
  /** Likewise, once no more will come. */
  end(): string;
}

export type JobEnd =
  { how: "exited"; exitCode: number } | { how: "failed"; reason: string } | { how: "stopped" | "timed out" };

export type JobRunner = (
  control: Required<Pick<ExecOptions, "signal" | "onOutput">>,
) => Promise<Omit<ExecResult, "output">>;

/** A command that runs on between tool calls. It lasts while any of its processes holds its output. */
export class Job {
  /** Undefined while it runs. */
  end: JobEnd | undefined;
  hasUnread = false;
  /** Whether the model has been told of its end. */
  reported = false;
  private readonly stopper = new AbortController();
  private readonly ended: Promise<void>;
  private onActivity: (() => void) | undefined;

  constructor(
    readonly id: number,
    readonly command: string,
    private readonly log: JobLog,
    run: JobRunner,
  ) {
    this.ended = this.watch(run);
  }

  read(): string {
    this.hasUnread = false;
    this.reported = this.end !== undefined;
    return this.end ? this.log.end() : this.log.drain();
  }

  stop(): Promise<void> {
    this.stopper.abort();
    return this.ended;
  }

  /** Waits until the job ends or falls quiet, as a server does once it is up, but only for a few seconds. */
  async settle(signal: AbortSignal): Promise<void> {
    if (this.end || signal.aborted) return;
    await new Promise<void>((resolve) => {
      const finish = (): void => {
        clearTimeout(quiet);
        clearTimeout(limit);
        signal.removeEventListener("abort", finish);
        this.onActivity = undefined;
        resolve();
      };
      const quiet = setTimeout(finish, QUIET_MS);
      const limit = setTimeout(finish, SETTLE_MS);
      signal.addEventListener("abort", finish);
      this.onActivity = () => (this.end ? finish() : void quiet.refresh());
    });
  }

  private async watch(run: JobRunner): Promise<void> {
    const { signal } = this.stopper;
    const onOutput = (chunk: Buffer): void => {
      this.log.push(chunk);
      this.hasUnread = true;
      this.onActivity?.();
    };
    try {
      const { exitCode, timedOut } = await run({ signal, onOutput });
      this.end = timedOut ? { how: "timed out" } : { how: "exited", exitCode };
    } catch (error) {
      const reason = error instanceof Error ? error.message : String(error);
      this.end = error === signal.reason ? { how: "stopped" } : { how: "failed", reason };
    }
    this.onActivity?.();
  }
}
