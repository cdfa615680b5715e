import { isatty } from "node:tty";
import { loadSettings } from "../config/load.js";
import type { Settings } from "../config/settings.js";
import { projectFolder } from "../config/task.js";
import type { Invocation } from "./arguments.js";
import type { Output } from "./output.js";
import type { Terminal } from "./terminal.js";

/** What a command is given. */
export interface Context extends Pick<Invocation, "operands" | "flags"> {
  output: Output;
  /** Aborts with `Interrupted`. */
  signal: AbortSignal;
  /** The real path of `--repo`. */
  repo: string;
  /** From the flags, the variables and both config files, or a run's stored settings in place of the files. */
  settings(stored?: Settings): Promise<Settings>;
  /** The keyboard, if there is a person at one. */
  terminal(): Promise<Terminal | undefined>;
}

export async function createContext(
  { operands, flags }: Invocation,
  output: Output,
  signal: AbortSignal,
): Promise<Context> {
  const repo = await projectFolder(String(flags.repo ?? "."));
  const warn = (text: string): void => output.emit({ type: "notice", level: "warning", text });
  let terminal: Terminal | undefined;
  return {
    operands,
    flags,
    output,
    signal,
    repo,
    settings: (stored) => loadSettings({ flags, env: process.env, repo, warn, stored }),
    async terminal() {
      if (!output.err.isLive || !isatty(0)) return undefined;
      terminal ??= new (await import("./terminal.js")).Terminal(output.err);
      return terminal;
    },
  };
}
