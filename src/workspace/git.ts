import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { RunError } from "../agent/errors.js";

const DEADLINE_MS = 10 * 60_000;
const MAX_OUTPUT = 2 ** 30;

export interface GitOptions {
  /** Always one that the orchestrator wrote. Git is never left to find one, since it obeys what it finds. */
  gitDir?: string;
  input?: Uint8Array | string;
  env?: Record<string, string | undefined>;
}

/** Git ran, and said no. */
export class GitRefused extends RunError {
  constructor(readonly said: string) {
    super("error", `git failed: ${said}`);
  }
}

let program: string | undefined;

/** `npx` and an active virtualenv put folders on the PATH that a sandbox can write, so the system's come first. */
export function findGit(): string {
  const path = (process.env.PATH ?? "").split(delimiter);
  const own = path.filter((dir) => isAbsolute(dir) && !/node_modules|venv/.test(dir));
  const found = ["/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", ...own]
    .map((dir) => join(dir, process.platform === "win32" ? "git.exe" : "git"))
    .find((file) => existsSync(file));
  if (found) return found;
  throw new RunError("error", "Checkpoints need git on this machine, and it was not found. Install git.");
}

/** Runs the host's git with none of the user's variables or configuration. */
export async function git(args: readonly string[], { gitDir, input, env }: GitOptions = {}): Promise<Buffer> {
  program ??= findGit();
  const clean = {
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_ATTR_NOSYSTEM: "1",
    GIT_NO_REPLACE_OBJECTS: "1",
    LC_ALL: "C",
  };
  const child = spawn(program, args, {
    cwd: "/",
    env: { ...clean, GIT_DIR: gitDir ?? "/dev/null", ...env },
    timeout: DEADLINE_MS,
    // Out of reach of the terminal's Ctrl-C, which must not spoil a checkpoint.
    detached: true,
  });
  const chunks: Buffer[] = [];
  let size = 0;
  let said = "";
  child.stdout.on("data", (chunk: Buffer) => {
    size += chunk.length;
    if (size > MAX_OUTPUT) child.kill();
    else chunks.push(chunk);
  });
  child.stderr.on("data", (chunk: Buffer) => (said = `${said}${chunk.toString()}`.slice(-500)));
  child.stdin.on("error", () => {}).end(input);
  const [code] = (await once(child, "close")) as [number | null];
  if (code === 0 && size <= MAX_OUTPUT) return Buffer.concat(chunks);
  if (code) throw new GitRefused(said.trim());
  throw new RunError("error", "git was stopped: it took over 10 minutes or gave over 1 GiB.");
}

/** For a command whose failure is an answer, such as a merge that conflicts. */
export function unlessRefused(error: unknown): undefined {
  if (error instanceof GitRefused) return undefined;
  throw error;
}

/** What `git init` makes, without its templates or a process. `settings` are named as `section.key`. */
export function initGitDir(dir: string, settings: Readonly<Record<string, string>>): void {
  for (const folder of ["objects/info", "objects/pack", "refs/heads", "info", "hooks"]) {
    mkdirSync(join(dir, folder), { recursive: true });
  }
  const lines = Object.entries(settings).map(([name, value]) => {
    const [section, key] = name.split(".");
    return `[${section}]\n\t${key} = "${value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"\n`;
  });
  writeFileSync(join(dir, "config"), lines.join(""));
  writeFileSync(join(dir, "HEAD"), "ref: refs/heads/main\n");
}

export function setAlternates(gitDir: string, stores: readonly string[]): void {
  mkdirSync(join(gitDir, "objects/info"), { recursive: true });
  writeFileSync(join(gitDir, "objects/info/alternates"), stores.map((dir) => `${dir}\n`).join(""));
}
