import { createHash } from "node:crypto";
import { constants, type Dirent } from "node:fs";
import { type FileHandle, open, readdir } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { stateHome } from "../runs/home.js";
import { looksVirtualenv } from "../workspace/ignore-rules.js";

const MAX_ENTRIES = 200_000;
const FOLDERS_AT_ONCE = 64;

/** What installers and interpreters leave beside the sources, and make again as they need. */
const BY_PRODUCT = /(^|\/)(__pycache__|[^/]+\.egg-info)(\/|$)/;
const DEPENDENCIES = /(^|\/)(node_modules|\.venv)(\/|$)/;
const VENV_MARK = "pyvenv.cfg";

/** A project's folder on this machine. Paths are relative to it. */
export interface Survey {
  dir: string;
  /** Its files and symlinks, without git's, the by-products and the dependencies. */
  files: string[];
  /** False if it is too big to list, in which case the shallowest part is listed. */
  complete: boolean;
}

/** Follows no symlink. */
export async function surveyProject(dir: string, signal: AbortSignal): Promise<Survey> {
  const files: string[] = [];
  const queue = [""];
  const ours = relative(dir, stateHome());
  let seen = 0;
  async function visit(folder: string): Promise<void> {
    const entries = await readdir(join(dir, folder), { withFileTypes: true }).catch((): Dirent[] => []);
    if (folder && looksVirtualenv(entries)) return;
    seen += entries.length;
    for (const entry of entries) {
      const path = folder ? `${folder}/${entry.name}` : entry.name;
      if (entry.name === ".git" || path === ours || BY_PRODUCT.test(entry.name)) continue;
      if (entry.isDirectory() && !DEPENDENCIES.test(entry.name)) queue.push(path);
      else if (entry.isFile() || entry.isSymbolicLink()) files.push(path);
    }
  }
  while (queue.length > 0 && seen < MAX_ENTRIES) {
    signal.throwIfAborted();
    await Promise.all(queue.splice(0, FOLDERS_AT_ONCE).map(visit));
  }
  return { dir, files: files.sort(), complete: queue.length === 0 };
}

/** Tells what an installer put there from the project's own files, given all the paths of a project. */
export function installedAmong(paths: Iterable<string>): (path: string) => boolean {
  const all = [...paths];
  const entriesOf = (dir: string): { name: string }[] =>
    all.filter((path) => path === dir + basename(path)).map((path) => ({ name: basename(path) }));
  const venvs = all
    .filter((path) => basename(path) === VENV_MARK && path !== VENV_MARK)
    .map((path) => path.slice(0, -VENV_MARK.length))
    .filter((dir) => looksVirtualenv(entriesOf(dir)));
  return (path) =>
    DEPENDENCIES.test(path) || BY_PRODUCT.test(path) || venvs.some((venv) => `${path}/`.startsWith(venv));
}

/** Opens a file that a sandbox may have made: never through a symlink, and never waiting on a pipe. */
export async function openPlain(path: string): Promise<FileHandle> {
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  if ((await file.stat()).isFile()) return file;
  await file.close();
  throw new Error(`${path} is not a file`);
}

export async function digestOfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of (await openPlain(path)).createReadStream()) hash.update(chunk as Buffer);
  return hash.digest("hex");
}

export function digestOf(...values: unknown[]): string {
  return createHash("sha256").update(JSON.stringify(values)).digest("hex");
}
