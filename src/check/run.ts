import type { EventOf } from "../agent/events.js";
import type { Redactor } from "../agent/redactor.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { Shell } from "../sandbox/shell.js";
import { Output } from "../tools/output.js";

export type Check = EventOf<"check">;

export interface CheckOptions extends Pick<Check, "command" | "phase"> {
  /** In seconds. */
  timeout: number;
  redactor: Redactor;
  signal?: AbortSignal;
  /** The sandbox's shell, if it has one already. The check starts in the workspace root all the same. */
  shell?: Shell;
  /** Takes all the output as it comes, neither cut nor redacted. */
  onOutput?(chunk: Buffer): void;
}

/** A check that fails or runs out of time is a result. It rejects if it is stopped or its sandbox is lost. */
export async function runCheck(sandbox: Sandbox, options: CheckOptions): Promise<Check> {
  const { command, phase, timeout, redactor, signal } = options;
  const shell = options.shell ?? (await Shell.start(sandbox, signal));
  const output = new Output(redactor);
  const began = performance.now();
  const { exitCode, timedOut } = await shell.run(command, {
    cwd: sandbox.root,
    persist: false,
    timeoutMs: timeout * 1000,
    signal,
    onOutput(chunk) {
      output.push(chunk);
      options.onOutput?.(chunk);
    },
  });
  sandbox.lost.throwIfAborted();
  return {
    type: "check",
    command: redactor.text(command),
    phase,
    passed: exitCode === 0 && !timedOut,
    exit_code: exitCode,
    timed_out: timedOut,
    output: output.end(),
    duration_ms: Math.round(performance.now() - began),
  };
}
