import { createHash } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { lstat, open, readdir, readlink, realpath } from "node:fs/promises";
import { join, resolve, sep } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import dockerignore from "@balena/dockerignore";
import { type Pack, pack } from "tar-stream";
import { messageOf, RunError } from "../agent/errors.js";
import type { BuildRequest } from "../backend/images.js";
import { readText } from "../config/text.js";

/** The Dockerfile's name in the archive. The engine drops it from the context, since .dockerignore names it. */
export const DOCKERFILE = ".sandbox-agent.Dockerfile";
const IGNORE_FILE = ".dockerignore";
const MAX_FILES = 500_000;
const MAX_GB = 10;
const READ = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW;

export interface BuildContext {
  dockerfile: string;
  /** Of all that the archive holds, but for times. */
  digest: string;
  archive: () => Readable;
}

interface Member {
  name: string;
  stats: Stats;
  link?: string;
}

export async function readContext(request: BuildRequest, signal: AbortSignal): Promise<BuildContext> {
  try {
    const root = await realpath(request.context);
    const read = (path: string): Promise<string | undefined> =>
      readWithin(request.confine ?? request.context, path);
    const dockerfile = await read(request.dockerfile);
    if (dockerfile === undefined) throw new Error("there is no such file");
    const rules =
      (await read(request.dockerfile + IGNORE_FILE)) ??
      (await read(join(request.context, IGNORE_FILE))) ??
      "";
    const members = await list(root, rules, request, signal);
    const texts = { [DOCKERFILE]: dockerfile, [IGNORE_FILE]: `${rules}\n${IGNORE_FILE}\n${DOCKERFILE}\n` };

    const hash = createHash("sha256").update(JSON.stringify(texts));
    for (const { name, stats, link } of members) {
      hash.update(JSON.stringify([name, stats.mode, link ?? (stats.isFile() && stats.size)]));
      if (!stats.isFile()) continue;
      for await (const chunk of (await open(join(root, name), READ)).createReadStream({ signal })) {
        hash.update(chunk as Buffer);
      }
    }
    const archive = (): Readable => {
      const tar = pack();
      write(tar, root, members, texts).catch((error: Error) => tar.destroy(error));
      return Readable.from(tar, { objectMode: false });
    };
    return { dockerfile, digest: hash.digest("hex"), archive };
  } catch (cause) {
    signal.throwIfAborted();
    if (cause instanceof RunError) throw cause;
    throw new RunError("invalid", `Cannot build from ${request.dockerfile}: ${messageOf(cause)}.`, { cause });
  }
}

/** Whoever could write the context may have left a symlink to a file of this machine. */
async function readWithin(context: string, path: string): Promise<string | undefined> {
  const root = await realpath(context);
  const real = await realpath(path).catch(() => undefined);
  if (real === undefined) return undefined;
  const inside = [resolve(context), root].some((dir) => resolve(path).startsWith(join(dir, sep)));
  if (inside && !real.startsWith(join(root, sep))) throw new Error(`${path} leads out of ${context}`);
  if (!(await lstat(real)).isFile()) throw new Error(`${path} is not a file`);
  return readText((await open(real, READ)).createReadStream(), path, 1);
}

async function list(
  root: string,
  rules: string,
  request: BuildRequest,
  signal: AbortSignal,
): Promise<Member[]> {
  const filter = dockerignore.default({ ignorecase: false }).add(rules);
  // An exception can bring back a file from inside a folder that is ignored.
  const hasExceptions = /^\s*!/m.test(rules);
  const members: Member[] = [];
  let bytes = 0;
  async function visit(folder: string): Promise<void> {
    for (const child of (await readdir(join(root, folder))).sort()) {
      signal.throwIfAborted();
      const name = folder + child;
      if (name === IGNORE_FILE || name === DOCKERFILE) continue;
      const ignored = filter.ignores(name);
      if (ignored && !hasExceptions) continue;
      const stats = await lstat(join(root, name));
      if (request.omit?.(name, stats.isDirectory())) continue;
      const link = stats.isSymbolicLink() ? await readlink(join(root, name)) : undefined;
      if (!ignored && (stats.isFile() || stats.isDirectory() || link)) {
        bytes += stats.size;
        if (members.push({ name, stats, link }) > MAX_FILES || bytes > MAX_GB * 2 ** 30) {
          throw new Error(`${root} has over ${MAX_FILES} files or ${MAX_GB} GB. List some in ${IGNORE_FILE}`);
        }
      }
      if (stats.isDirectory()) await visit(`${name}/`);
    }
  }
  await visit("");
  return members;
}

async function write(
  tar: Pack,
  root: string,
  members: Member[],
  texts: Record<string, string>,
): Promise<void> {
  for (const [name, text] of Object.entries(texts)) tar.entry({ name }, text);
  for (const { name, stats, link } of members) {
    const header = { name, mode: stats.mode & 0o7777, mtime: stats.mtime };
    if (link) tar.entry({ ...header, type: "symlink", linkname: link });
    else if (stats.isDirectory()) tar.entry({ ...header, type: "directory" });
    else {
      const file = await open(join(root, name), READ);
      await pipeline(file.createReadStream(), tar.entry({ ...header, size: stats.size }));
    }
  }
  tar.finalize();
}
