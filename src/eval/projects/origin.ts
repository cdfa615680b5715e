import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RunError } from "../../agent/errors.js";
import { digestOfItems, type Item, itemAt, within } from "../folders.js";
import { MANIFEST_FILE } from "../layout.js";
import { commitOf, git } from "./git.js";

/** A project in a folder of this machine, fixed at one state. */
export interface Origin {
  dir: string;
  /** The commit that was asked for, or else the one that a repository's files stand on. */
  commit?: string;
  /** Whether it is the files as they are now, rather than the commit's. */
  asItStands: boolean;
  /** The paths in it that no agent may see. */
  hidden: string[];
  /** Changes when the project does. */
  digest: string;
}

export async function originOf(
  dir: string,
  ref: string | undefined,
  secretPaths: readonly string[],
  signal: AbortSignal,
): Promise<Origin> {
  const hidden = secretPaths
    .filter((path) => path.startsWith(dir))
    .flatMap((path) => within(dir, path) || []);
  const isBare = ["HEAD", "objects", "refs"].every((name) => existsSync(join(dir, name)));
  if (ref === undefined && !isBare) {
    const commit = isRepository(dir) ? await commitOf(dir, "HEAD", signal) : undefined;
    const files = await digestOfItems(dir, await filesOf({ dir, hidden }, signal));
    return { dir, commit, asItStands: true, hidden, digest: files };
  }
  const commit = await commitOf(dir, ref ?? "HEAD", signal);
  if (commit) return { dir, commit, asItStands: false, hidden, digest: commit };
  throw new RunError("invalid", `ref must be a commit, and ${dir} has none called ${ref ?? "HEAD"}.`);
}

/** The folder's files, without those that its git ignores, that are hidden, or that a batch wrote. */
export async function filesOf(
  { dir, hidden }: Pick<Origin, "dir" | "hidden">,
  signal: AbortSignal,
): Promise<Item[]> {
  const paths = await pathsIn(dir, signal);
  const batches = paths
    .filter((path) => path.endsWith(`/${MANIFEST_FILE}`))
    .map((path) => path.slice(0, -MANIFEST_FILE.length - 1))
    .filter((folder) => existsSync(join(dir, folder, "attempts")));
  const leftOut = new Set([...hidden, ...batches]);
  const isLeftOut = (path: string): boolean =>
    leftOut.has(path) || (path.includes("/") && isLeftOut(path.slice(0, path.lastIndexOf("/"))));
  const items: Item[] = [];
  for (const path of paths) {
    const item = isLeftOut(path) ? undefined : await itemAt(dir, path);
    if (item) items.push(item);
  }
  return items;
}

function isRepository(dir: string): boolean {
  return existsSync(join(dir, ".git"));
}

async function pathsIn(dir: string, signal: AbortSignal): Promise<string[]> {
  const paths: string[] = [];
  for (const path of new Set((await listing(dir, signal)).split("\0").slice(0, -1))) {
    const inner = path.replace(/\/$/, "");
    const nested = isRepository(join(dir, inner)) && !(await itemAt(dir, inner));
    if (!nested) paths.push(path);
    else for (const name of await pathsIn(join(dir, inner), signal)) paths.push(`${inner}/${name}`);
  }
  return paths.sort();
}

/** A folder that is no repository's root is read by an empty one, so that only its own rules count. */
async function listing(dir: string, signal: AbortSignal): Promise<string> {
  const list = ["ls-files", "-z", "--cached", "--others"];
  if (isRepository(dir)) return git(dir, [...list, "--exclude-standard"], signal);
  const empty = await mkdtemp(join(tmpdir(), "sandbox-agent-list-"));
  try {
    await git(empty, ["init", "--quiet", "--bare", "--template="], signal);
    return await git(
      dir,
      [`--git-dir=${empty}`, "--work-tree=.", ...list, "--exclude-per-directory=.gitignore"],
      signal,
    );
  } finally {
    await rm(empty, { recursive: true, force: true });
  }
}
