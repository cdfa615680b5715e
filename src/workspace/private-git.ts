// Each repository has two git directories in the run's folder: "start", which only the host uses, and "live", its
// twin for the sandbox. The user's own is only ever read as data.
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  realpathSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { stateHome } from "../runs/home.js";
import { Folder, orAbsent } from "./folder.js";
import { git, initGitDir, setAlternates, unlessRefused } from "./git.js";
import { keyOf, listOf, namesIn, parentsOf } from "./names.js";
import { type Repository, stored } from "./state.js";

/** How the names start of what does not fit under a `.git` of the workspace. Any user can write in /tmp. */
export const ASIDE = "/tmp/.sandbox-git";

const SETTINGS =
  /^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol|sparsecheckout(cone)?)|index\.sparse|extensions\.(objectformat|refstorage))$/;
const IDENTITY = { "user.name": "sandbox-agent", "user.email": "sandbox-agent@localhost" };
/** Reflogs and FETCH_HEAD are left out because they hold URLs, and the user's stash because it is theirs. */
const SHARED = /^(packed-refs|shallow|info\/attributes|reftable\/.*|refs\/(?!stash$).*)$/s;
const OWN =
  /^((ORIG_|MERGE_|CHERRY_PICK_|REVERT_)?HEAD|MERGE_M(SG|ODE)|index|sharedindex\.\w+|info\/sparse-checkout)$/;
const MAX_ALTERNATES = 16;

export function gitDirOf(runDir: string, index: number, twin: "start" | "live" | "left"): string {
  return stored(runDir, "git", String(index), twin);
}

/** The nearest folder, from this one up, that has a `.git`. */
export function topOf(dir: string): string | undefined {
  if (existsSync(join(dir, ".git"))) return dir;
  return dirname(dir) === dir ? undefined : topOf(dirname(dir));
}

/** Remembers where a sandbox could make a `.git`: beneath `dir`, and in it unless it `hasGit` to cover. */
export function noteWritable(dir: string, hasGit: boolean): void {
  mkdirSync(dirname(noGitMark(dir)), { recursive: true, mode: 0o700 });
  writeFileSync(noGitMark(`${dir}/`), "");
  if (!hasGit) writeFileSync(noGitMark(dir), "");
}

export function couldBePlanted(top: string): boolean {
  return [top, ...parentsOf(top).map((dir) => `${dir}/`)].some((dir) => existsSync(noGitMark(dir)));
}

function noGitMark(dir: string): string {
  return join(stateHome(), "had-no-git", keyOf(dir));
}

export interface Captured extends Omit<Repository, "path"> {
  /** The text of its info/exclude. */
  exclude: string;
}

/**
 * Writes the "start" twin of the repository at `top`; an empty one if its history cannot be reached. A `.git` that
 * may be an earlier sandbox's work is not `trusted` to lead to another folder.
 */
export async function capture(top: string, to: string, trusted: boolean): Promise<Captured> {
  const form = new Folder(top).stat(".git")?.isDirectory() ? "folder" : "file";
  const dirs = form === "folder" ? [join(top, ".git")] : await follow(top, trusted);
  const [own, shared = own] = dirs.map((dir) => new Folder(dir));
  const settings = own && shared ? await settingsIn(shared.text("config") + own.text("config.worktree")) : {};
  const allowed = Object.entries(settings).filter(([name]) => SETTINGS.test(name));
  initGitDir(to, { ...Object.fromEntries(allowed), ...IDENTITY, "core.bare": "false", "gc.auto": "0" });
  const sha1 = settings["extensions.objectformat"] !== "sha256";
  if (!own || !shared) return { form, objects: [], sha1, exclude: "" };

  for (const [from, wanted] of [[shared, SHARED] as const, [own, OWN] as const]) {
    const paths = from.walk("", (path, isFolder) =>
      isFolder ? !/^(refs|reftable|info)(\/|$)/.test(path) : !wanted.test(path),
    );
    for (const path of paths) from.copy(path, join(to, path));
  }
  // Git trusts an entry that is older than its index, so the copy must not look newer.
  const index = own.stat("index");
  if (index?.isFile()) utimesSync(join(to, "index"), index.atime, index.mtime);
  const store = join(shared.root, "objects");
  const objects = trusted ? storesFrom(store) : shared.stat("objects")?.isDirectory() ? [store] : [];
  setAlternates(to, objects);
  return { form, objects, sha1, exclude: shared.text("info/exclude") };
}

/** Where a `.git` file or link leads: its own git directory and any shared one, if they answer to this folder. */
async function follow(top: string, trusted: boolean): Promise<string[]> {
  const real = (...path: string[]): string | undefined => orAbsent(() => realpathSync(resolve(...path)));
  const named = /^gitdir: (.+)/.exec(new Folder(top).text(".git"))?.[1];
  const dir = real(top, named ?? ".git");
  if (!dir) return [];
  const own = new Folder(dir);
  const shared = dirname(dirname(dir));
  if (own.stat("commondir")) {
    const answers = real(dir, own.text("gitdir").trim()) === join(top, ".git");
    const isWorktree = real(dir, own.text("commondir").trim()) === shared;
    return isWorktree && (answers || trusted) ? [dir, shared] : [];
  }
  const tree = (await settingsIn(own.text("config")))["core.worktree"];
  const answers = tree !== undefined && real(dir, tree) === top;
  return own.stat("HEAD") && (answers || trusted) ? [dir] : [];
}

/** Parses the text of a config file. Its includes are not followed, and nothing in it takes effect. */
async function settingsIn(text: string): Promise<Record<string, string>> {
  const list = await git(["config", "--file", "-", "--no-includes", "--list", "-z"], { input: text }).catch(
    unlessRefused,
  );
  const pairs = namesIn(list ?? Buffer.alloc(0)).map((item) => item.split("\n"));
  return Object.fromEntries(pairs.map(([name = "", value = "true"]) => [name, value]));
}

function storesFrom(first: string): string[] {
  const stores = new Set<string>();
  const add = (dir: string): void => {
    const real = orAbsent(() => realpathSync(dir));
    if (real && stores.size < MAX_ALTERNATES && existsSync(join(real, "pack"))) stores.add(real);
  };
  add(first);
  for (const store of stores) {
    for (const line of new Folder(store).text("info/alternates").split("\n")) {
      if (/^[^#]/.test(line)) add(resolve(store, line));
    }
  }
  return [...stores];
}

/** The files and the submodules in a git directory's index. */
export async function trackedIn(gitDir: string): Promise<{ files: string[]; submodules: string[] }> {
  const list = await git(["ls-files", "--stage", "-z"], { gitDir, env: { GIT_WORK_TREE: gitDir } }).catch(
    unlessRefused,
  );
  const tracked = { files: [] as string[], submodules: [] as string[] };
  for (const line of namesIn(list ?? Buffer.alloc(0))) {
    tracked[line.startsWith("160000") ? "submodules" : "files"].push(line.slice(line.indexOf("\t") + 1));
  }
  return tracked;
}

/** For a workspace beneath `top`: marks the files outside it, so that git does not take them for deleted. */
export async function narrow(gitDir: string, top: string, outside: readonly string[]): Promise<void> {
  const options = { gitDir, env: { GIT_WORK_TREE: gitDir }, input: listOf(outside) };
  await git(["update-index", "--skip-worktree", "-z", "--stdin"], options).catch(unlessRefused);
  appendFileSync(join(gitDir, "config"), `[core]\n\tworktree = ${top}\n`);
}

export function objectsInSandbox(index: number, store: number): string {
  return `${ASIDE}-${index}-objects-${store}`;
}

export function makeLive(runDir: string, index: number, { objects }: Repository, exclude: Buffer): void {
  const live = gitDirOf(runDir, index, "live");
  rmSync(live, { recursive: true, force: true });
  cpSync(gitDirOf(runDir, index, "start"), live, { recursive: true, preserveTimestamps: true });
  setAlternates(
    live,
    objects.map((_, store) => objectsInSandbox(index, store)),
  );
  writeFileSync(join(live, "info/exclude"), exclude);
}
