// What a setup did to the workspace. The archive is made and unpacked in a sandbox: the host only stores it.
import { createReadStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { posix } from "node:path";
import { addAbortSignal } from "node:stream";
import { quote, sh } from "../sandbox/quote.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { TOP } from "../workspace/layout.js";
import { ASIDE } from "../workspace/private-git.js";

const TRANSFER_MS = 30 * 60_000;
const MAX_GB = 20;

/** The lanes' shells have no parent in the container, and a process whose parent has gone is init's. */
const ORPHANS = "grep -l '^PPid:.1$' /proc/[0-9]*/status 2>/dev/null; true";
const LIST = `find . -name .git -prune -o -type d -exec stat -c '%f/%n' {} + -o -exec stat -c '%f %s %i %y %z/%n' {} +`;
/** Names are arguments, since not every tar can read a list of them. */
const PACK = 'tar -c -f - "$@"';
/** It is told how many bytes to read, since not every back end can close a process's stdin. */
const UNPACK = 'head -c "$1" | tar -x -o -f -';
const DONE = "done\n";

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
    const channel = await start(sandbox, PACK, names, signal);
    let size = 0;
    let ending = "";
    for await (const chunk of channel as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > MAX_GB * 2 ** 30) throw new Error(`it installed over ${MAX_GB} GB in the project`);
      ending = (ending + chunk.subarray(-DONE.length).toString("latin1")).slice(-DONE.length);
      await file.appendFile(chunk);
    }
    if (ending !== DONE) throw new Error(`tar failed: ${channel.stderr().trim().slice(-300)}`);
    await file.truncate(size - DONE.length);
  } finally {
    await file.close();
  }
}

export async function unpack(sandbox: Sandbox, from: string, signal: AbortSignal): Promise<void> {
  const { size } = await stat(from);
  if (size === 0) return;
  const channel = await start(sandbox, UNPACK, [String(size)], signal);
  const archive = createReadStream(from, { highWaterMark: 2 ** 20 });
  archive.on("error", (error) => channel.destroy(error)).pipe(channel, { end: false });
  let said = "";
  try {
    for await (const chunk of channel) said = (said + String(chunk)).slice(-DONE.length);
  } finally {
    archive.destroy();
  }
  if (said !== DONE) throw new Error(`tar failed: ${channel.stderr().trim().slice(-300)}`);
}

export async function remove(sandbox: Sandbox, paths: string[], signal: AbortSignal): Promise<void> {
  const stdin = Buffer.from(paths.map((path) => `./${path}\0`).join(""), "latin1");
  if (stdin.length > 0) await check(sandbox, sh("xargs -0 rm -rf"), signal, stdin);
}

/** Removes a project that was sent, and its history, leaving only the folders down to the root. */
export async function emptyWorkspace(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
  const all = `${TOP}/* ${TOP}/.[!.]* ${TOP}/..?* ${ASIDE}*`;
  await check(
    sandbox,
    sh(`chmod -R u+w ${all} 2>/dev/null; rm -rf ${all} && mkdir -p "$1"`, sandbox.root),
    signal,
  );
}

/** The script's output ends with `DONE` if it succeeds. */
async function start(
  sandbox: Sandbox,
  script: string,
  args: string[],
  signal: AbortSignal,
): ReturnType<Sandbox["open"]> {
  const channel = await sandbox.open(
    sh(`cd "$1" && shift && ${script} && printf ${quote(DONE)}`, sandbox.root, ...args),
  );
  return addAbortSignal(AbortSignal.any([signal, sandbox.lost, AbortSignal.timeout(TRANSFER_MS)]), channel);
}

async function check(sandbox: Sandbox, argv: string[], signal: AbortSignal, stdin?: Buffer): Promise<Buffer> {
  const { exitCode, output } = await sandbox.exec(argv, { signal, stdin, timeoutMs: TRANSFER_MS });
  if (exitCode !== 0)
    throw new Error(`a command on the project's files failed: ${output.subarray(-300).toString().trim()}`);
  return output;
}
