import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { lstat, readdir, readFile, readlink } from "node:fs/promises";
import { isAbsolute, join, relative, sep } from "node:path";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import { RunError } from "../agent/errors.js";
import { sh } from "../sandbox/quote.js";
import type { Sandbox } from "../sandbox/sandbox.js";

const MAX_UPLOAD_MB = 512;
const MAX_UPLOAD_FILES = 100_000;

/** A file or a link in a folder of this machine. */
export interface Item {
  /** Relative, with forward slashes. */
  path: string;
  kind: "file" | "executable" | "link";
  size: number;
}

/** Undefined for a folder, a device, or nothing at all. */
export async function itemAt(dir: string, path: string): Promise<Item | undefined> {
  const stats = await lstat(join(dir, path)).catch(() => undefined);
  if (stats?.isSymbolicLink()) return { path, kind: "link", size: 0 };
  return stats?.isFile()
    ? { path, kind: stats.mode & 0o100 ? "executable" : "file", size: stats.size }
    : undefined;
}

/** All that a folder holds, if it is small enough to send to a sandbox. */
export async function itemsIn(dir: string): Promise<Item[]> {
  const items: Item[] = [];
  let bytes = 0;
  async function visit(prefix: string): Promise<void> {
    for (const name of (await readdir(join(dir, prefix))).sort()) {
      if (name === ".git") continue;
      const item = await itemAt(dir, prefix + name);
      if (item) items.push(item);
      else if ((await lstat(join(dir, prefix, name))).isDirectory()) await visit(`${prefix}${name}/`);
      bytes += item?.size ?? 0;
      if (bytes > MAX_UPLOAD_MB * 2 ** 20 || items.length > MAX_UPLOAD_FILES) {
        const limit = `${MAX_UPLOAD_MB} MB or ${MAX_UPLOAD_FILES.toLocaleString("en")} files`;
        throw new RunError("invalid", `${dir} is over the limit of ${limit}.`);
      }
    }
  }
  await visit("");
  return items;
}

export async function digestOfItems(dir: string, items: readonly Item[]): Promise<string> {
  const hash = createHash("sha256");
  for (const { path, kind, size } of items) {
    hash.update(`${path}\0${kind}\0${size}\0`);
    if (kind === "link") hash.update(await readlink(join(dir, path)));
    else for await (const chunk of createReadStream(join(dir, path))) hash.update(chunk);
  }
  return hash.digest("hex");
}

/** `path` as seen from `dir`, with forward slashes, if it is `dir` or lies in it. */
export function within(dir: string, path: string): string | undefined {
  const way = relative(dir, path).replaceAll(sep, "/");
  return /^\.\.(\/|$)/.test(way) || isAbsolute(way) ? undefined : way;
}

/** Whatever stands in a file's way goes first: a link would lead it elsewhere, and a folder would block it. */
const CLEAR = `mkdir -p "$1" && cd "$1" || exit
while IFS= read -r path; do case $path in
  */) path=./\${path%/}; if [ -L "$path" ] || [ -f "$path" ]; then rm -f "$path"; elif [ -d "$path" ] && [ ! -w "$path" ]; then chmod u+rwx "$path"; fi;;
  *) if [ -d "./$path" ]; then rm -rf "./$path"; fi;;
esac || exit; done`;

/** Lays a folder of this machine over one in the sandbox. */
export async function upload(
  sandbox: Sandbox,
  dir: string,
  target: string,
  signal: AbortSignal,
): Promise<void> {
  const archive = pack();
  const paths = new Set<string>();
  for (const { path, kind } of await itemsIn(dir)) {
    for (const slash of path.matchAll(/\//g)) paths.add(path.slice(0, slash.index + 1));
    paths.add(path);
    const source = join(dir, path);
    if (kind === "link") archive.entry({ name: path, type: "symlink", linkname: await readlink(source) });
    else archive.entry({ name: path, mode: kind === "executable" ? 0o755 : 0o644 }, await readFile(source));
  }
  archive.finalize();
  const list = [...paths].flatMap((path) => (path.includes("\n") ? [] : `${path}\n`)).join("");
  const steps: [string[], Buffer | string][] = [[sh(CLEAR, target), list]];
  if (paths.size > 0) steps.push([["tar", "-xomf", "-", "-C", target], await buffer(archive)]);
  for (const [argv, stdin] of steps) {
    const { exitCode, output } = await sandbox.exec(argv, { cwd: "/", stdin, signal });
    if (exitCode === 0) continue;
    throw new RunError(
      "error",
      `Cannot copy ${dir} into the sandbox: ${output.subarray(-500).toString().trim()}`,
    );
  }
}
