// What a setup did to the workspace. The archive is made and unpacked in a sandbox: the host only stores it.
import { open } from "node:fs/promises";
import { posix } from "node:path";
import { sh } from "../sandbox/quote.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { download, upload } from "../sandbox/transfer.js";
import { TOP } from "../workspace/layout.js";
import { ASIDE } from "../workspace/private-git.js";

const COMMAND_MS = 30 * 60_000;
const MAX_GB = 20;

/** The lanes' shells have no parent in the container, and a process whose parent has gone is init's. */
const ORPHANS = "grep -l '^PPid:.1$' /proc/[0-9]*/status 2>/dev/null; true";
const LIST = `find . -name .git -prune -o -type d -exec stat -c '%f/%n' {} + -o -exec stat -c '%f %s %i %y %z/%n' {} +`;
/** Names are arguments, since not every tar can read a list of them. */
const PACK = 'tar -c -f - "$@"';

/** Each path of the workspace, with what changes when it does. Names are bytes, held as Latin-1. */
export type Listing = Map<string, string>;

export async function listWorkspace(sandbox: Sandbox, signal: AbortSignal): Promise<Listing> {
  const lines = (await check(sandbox, sh(LIST), signal)).toString("latin1").split("\n").slice(0, -1);
  const listing: Listing = new Map();
  for (const line of lines) {
    const [, state, path] = /^([^/]+)\/\.(?:\/(.+))?$/s.exec(line) ?? [];
    if (!state) throw new Error("a file's name holds a line break");
    if (path) listing.set(path, state);
  }
  return listing;
}

export function compare(before: Listing, after: Listing): { written: string[]; removed: string[] } {
  return {
    written: [...after.keys()].filter((path) => before.get(path) !== after.get(path)),
    removed: [...before.keys()].filter((path) => !after.has(path)),
  };
}

/** The processes that no command is waiting for. */
export async function orphans(sandbox: Sandbox, signal: AbortSignal): Promise<string[]> {
  return (await check(sandbox, sh(ORPHANS), signal)).toString().split("\n").filter(Boolean);
}

export async function digestInSandbox(sandbox: Sandbox, path: string, signal: AbortSignal): Promise<string> {
  const { output } = await sandbox.exec(sh('[ -f "$1" ] && sha256sum <"$1"', `./${path}`), { signal });
  return output.toString().slice(0, 64);
}

export async function pack(
  sandbox: Sandbox,
  paths: string[],
  to: string,
  signal: AbortSignal,
): Promise<void> {
  const file = await open(to, "wx", 0o600);
  try {
    if (paths.length === 0) return;
    const all = new Set(paths);
    const outermost = paths.filter((path) => !all.has(posix.dirname(path)));
    const names = outermost.map((path) => `./${Buffer.from(path, "latin1").toString()}`);
    await download(sandbox, file, { script: PACK, args: names, maxGb: MAX_GB, signal });
  } finally {
    await file.close();
  }
}

export async function unpack(sandbox: Sandbox, from: string, signal: AbortSignal): Promise<void> {
  const file = await open(from);
  await upload(sandbox, file, { script: "tar -x -o -f -", signal }).finally(() => file.close());
}

export async function remove(sandbox: Sandbox, paths: string[], signal: AbortSignal): Promise<void> {
  const stdin = Buffer.from(paths.map((path) => `./${path}\0`).join(""), "latin1");
  if (stdin.length > 0) await check(sandbox, sh("xargs -0 rm -rf"), signal, stdin);
}

/** Removes a project that was sent, and its history, leaving only the folders down to the root. */
export async function emptyWorkspace(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
  const all = `${TOP}/* ${TOP}/.[!.]* ${TOP}/..?* ${ASIDE}*`;
  // The engine made the folders above the root, so its owner may be unable to remove them.
  await check(
    sandbox,
    sh(
      `chmod -R u+w ${all} 2>/dev/null; rm -rf ${all}; mkdir -p "$1" && [ -z "$(find ${all} ! -type d 2>/dev/null)" ]`,
      sandbox.root,
    ),
    signal,
  );
}

async function check(sandbox: Sandbox, argv: string[], signal: AbortSignal, stdin?: Buffer): Promise<Buffer> {
  const { exitCode, output } = await sandbox.exec(argv, { signal, stdin, timeoutMs: COMMAND_MS });
  if (exitCode !== 0)
    throw new Error(`a command on the project's files failed: ${output.subarray(-300).toString().trim()}`);
  return output;
}
