import { realpath, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { RunError } from "../agent/errors.js";
import { loadSettings } from "../config/load.js";
import type { Settings } from "../config/settings.js";
import type { Invocation } from "./arguments.js";
import type { Output } from "./output.js";

/** What a command is given. */
export interface Context extends Pick<Invocation, "operands" | "flags"> {
  output: Output;
  /** Aborts with `Interrupted`. */
  signal: AbortSignal;
  /** The real path of `--repo`. */
  repo: string;
  /** From the flags, the variables and both config files. */
  settings(): Promise<Settings>;
}

export async function createContext(
  { operands, flags }: Invocation,
  output: Output,
  signal: AbortSignal,
): Promise<Context> {
  const repo = await folderAt(resolve(String(flags.repo ?? ".")));
  const warn = (text: string): void => output.emit({ type: "notice", level: "warning", text });
  return {
    operands,
    flags,
    output,
    signal,
    repo,
    settings: () => loadSettings({ flags, env: process.env, repo, warn }),
  };
}

async function folderAt(path: string): Promise<string> {
  if ((await stat(path).catch(() => undefined))?.isDirectory()) return realpath(path);
  throw new RunError("invalid", `There is no folder at ${path}. Name the project's folder with --repo.`);
}
