import { constants } from "node:fs";
import { copyFile, mkdir, readlink, realpath, rm, symlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { RunError } from "../../agent/errors.js";
import { quote } from "../../sandbox/quote.js";
import { within } from "../folders.js";
import { commitOf, git, INERT, withoutCredentials } from "./git.js";
import { filesOf, type Origin } from "./origin.js";

const BRANCH = "refs/heads/main";

/**
 * Makes at `target` the folder that a task's attempts are copied from. Its history is fetched by commit, so
 * it has nothing later. It has no history at all where that would show what lies outside it, or is hidden.
 */
export async function snapshot(origin: Origin, target: string, signal: AbortSignal): Promise<void> {
  const { dir, commit, hidden } = origin;
  await mkdir(target, { recursive: true });
  if (origin.asItStands) await copyFiles(origin, target, signal);
  if (!commit) return;

  const [gitDir = "", prefix = ""] = (
    await git(dir, ["rev-parse", "--absolute-git-dir", "--show-prefix"], signal)
  ).split("\n");
  const touching = `${commit}\n--\n${hidden.join("\n")}\n`;
  const tainted =
    hidden.length > 0 &&
    (await git(dir, ["rev-list", "-1", "--full-history", "--stdin"], signal, touching)) !== "";
  const withHistory = prefix === "" && !tainted;
  if (origin.asItStands && !withHistory) return;

  const here = (...args: string[]): Promise<string> => git(target, args, signal);
  await here("init", "--quiet", "--template=", `--object-format=${commit.length === 64 ? "sha256" : "sha1"}`);
  await here("symbolic-ref", "HEAD", BRANCH);
  const sender = ["git", ...INERT, "-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack"]
    .map(quote)
    .join(" ");
  const depth = withHistory ? "--update-shallow" : "--depth=1";
  await here(
    "fetch",
    "--quiet",
    "--update-head-ok",
    depth,
    `--upload-pack=${sender}`,
    gitDir,
    `${commit}:${BRANCH}`,
  );
  await rm(join(target, ".git", "FETCH_HEAD"), { force: true });
  await here("read-tree", "--reset", ...(origin.asItStands ? [] : ["-u"]), `${commit}:${prefix}`);
  if (withHistory) return;
  for (const path of [".git", ...hidden]) await removeInside(target, path);
}

async function copyFiles(origin: Origin, target: string, signal: AbortSignal): Promise<void> {
  for (const { path, kind } of await filesOf(origin, signal)) {
    signal.throwIfAborted();
    const [from, to] = [join(origin.dir, path), join(target, path)];
    await mkdir(dirname(to), { recursive: true });
    if (kind === "link") await symlink(await readlink(from), to);
    else await copyFile(from, to, constants.COPYFILE_FICLONE);
  }
}

/** The commit may have a link where the path has a folder. */
async function removeInside(root: string, path: string): Promise<void> {
  const folder = await realpath(dirname(resolve(root, path))).catch(() => undefined);
  if (folder && within(await realpath(root), folder) !== undefined) {
    await rm(join(root, path), { recursive: true, force: true });
  }
}

export async function clone(url: string, target: string, signal: AbortSignal): Promise<void> {
  await mkdir(target, { recursive: true });
  await git(target, ["clone", "--quiet", "--bare", "--template=", "--", url, "."], signal);
}

/** A commit that no branch reaches, such as a pull request's, has to be asked for by name. */
export async function commitIn(
  cloneDir: string,
  url: string,
  ref: string,
  signal: AbortSignal,
): Promise<string> {
  const known = await commitOf(cloneDir, ref, signal);
  if (known) return known;
  const name = `refs/wanted/${crypto.randomUUID()}`;
  await git(cloneDir, ["fetch", "--quiet", "origin", `${ref}:${name}`], signal).catch(() =>
    signal.throwIfAborted(),
  );
  const fetched = await commitOf(cloneDir, name, signal);
  if (fetched) return fetched;
  throw new RunError(
    "error",
    `${withoutCredentials(url)} has no commit called ${ref}. Correct the task's ref.`,
  );
}
