import { chmodSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { RunError } from "../agent/errors.js";
import type { Mount, User } from "../sandbox/sandbox.js";
import { Folder, give } from "./folder.js";
import { bytesOf, child, parentsOf } from "./names.js";
import { ASIDE, gitDirOf, objectsInSandbox } from "./private-git.js";
import type { Project } from "./project.js";
import { type State, stored } from "./state.js";

/** The top of the repository, in the sandbox. A subfolder keeps its place beneath it, so that history fits. */
export const TOP = "/workspace";

export const GIT_VARIABLES = {
  GIT_DISCOVERY_ACROSS_FILESYSTEM: "1",
  // An engine may show the workspace as another user's.
  GIT_CONFIG_COUNT: "1",
  GIT_CONFIG_KEY_0: "safe.directory",
  GIT_CONFIG_VALUE_0: "*",
};

export function rootOf({ prefix }: State): string {
  return child(TOP, prefix);
}

/** Where the sandbox has a repository's private git directory. */
export function gitDirInSandbox(state: State, index: number): string {
  const { path = "", form } = state.repositories[index] ?? {};
  return form === "folder" ? child(rootOf(state), child(path, ".git")) : `${ASIDE}-${index}`;
}

/** What the sandbox needs for git, whether it is mounted or sent. A subfolder's `.git` goes in `above`. */
export function gitPlacements(runDir: string, state: State, above: string): Mount[] {
  return state.repositories.flatMap(({ path, form, objects }, index) => {
    const target = gitDirInSandbox(state, index);
    const placements = [
      { source: gitDirOf(runDir, index, "live"), target, readOnly: false },
      ...objects.map((source, store) => ({ source, target: objectsInSandbox(index, store), readOnly: true })),
    ];
    if (form === "folder") return placements;
    const source = stored(runDir, "git", String(index), "pointer");
    writeFileSync(source, `gitdir: ${target}\n`);
    const dir = form === "above" ? above : child(rootOf(state), path);
    return [...placements, { source, target: `${dir}/.git`, readOnly: true }];
  });
}

/** The project, with everything covered that the sandbox must not read or write. */
export function mountsFor(
  runDir: string,
  state: State,
  project: Project,
  hidden: readonly string[],
): Mount[] {
  const { folder, ours, survey } = project;
  const root = rootOf(state);
  const [emptyFile, emptyFolder] = [stored(runDir, "empty-file"), stored(runDir, "empty-folder")];
  writeFileSync(emptyFile, "");
  mkdirSync(emptyFolder, { recursive: true });
  const cover = (path: string): Mount[] => {
    const stats = folder.stat(path);
    // An engine follows a link, and makes a mount point where there is none.
    if (!stats || stats.isSymbolicLink()) return [];
    return [
      { source: stats.isDirectory() ? emptyFolder : emptyFile, target: child(root, path), readOnly: true },
    ];
  };

  const linked = survey.repositories.find((dir) => folder.stat(child(dir, ".git"))?.isSymbolicLink());
  if (state.source === "mount" && linked !== undefined) {
    const path = child(linked, ".git");
    throw new RunError(
      "invalid",
      `${path} is a link, which no mount can protect. Add --copy to work on a copy.`,
    );
  }
  const inside = (target: string): string | undefined =>
    target.startsWith(`${root}/`) ? target.slice(root.length + 1) : undefined;
  const git = gitPlacements(runDir, state, TOP).filter(({ target }) => {
    const path = inside(target);
    return path === undefined || cover(path).length > 0;
  });
  const later = survey.repositories.filter((dir) => !state.repositories.some(({ path }) => path === dir));
  // The host's git looks into a submodule's folder, and obeys any .git that it finds there.
  const vacant = state.vacant.filter((dir) => !later.includes(dir) && folder.list(dir).length === 0);
  const covers =
    state.source === "mount"
      ? [...hidden, ...ours, ...vacant, ...later.map((dir) => child(dir, ".git"))]
      : hidden;
  // A store that borrows names its lenders by their paths on the host.
  const borrowing = git
    .filter(({ source, readOnly }) => readOnly && existsSync(join(source, "info/alternates")))
    .map(({ target }) => ({ source: emptyFolder, target: `${target}/info`, readOnly: true }));
  const covering = [...git, ...borrowing, ...covers.flatMap(cover)];

  // A mount point cannot be renamed. Otherwise a folder could be moved aside with its cover, and another put there.
  const pinned = new Set(covering.flatMap(({ target }) => parentsOf(inside(target) ?? "")));
  const pins = [...(state.source === "mount" ? pinned : [])].map((dir) => ({
    source: join(folder.root, dir),
    target: child(root, dir),
    readOnly: false,
  }));
  const mounts = [{ source: folder.root, target: root, readOnly: false }, ...pins, ...covering];
  const odd = mounts.find(({ target }) => !target.isWellFormed());
  if (odd) {
    const path = odd.target.toWellFormed();
    throw new RunError(
      "invalid",
      `${path} cannot be protected, as its name is not UTF-8. Rename it, or add --copy.`,
    );
  }
  return mounts.sort((a, b) => a.target.split("/").length - b.target.split("/").length);
}

/** Lets the sandbox's user write in a folder of the run's, which nobody else on the host can reach. */
export function handOver(dir: string, owner: User): void {
  const self = process.getuid?.();
  if (self === owner.uid) return;
  const folder = new Folder(dir);
  const share = (path: string, isFolder: boolean): boolean => {
    const name = bytesOf(join(dir, path));
    if (self === 0) give(name, owner);
    else chmodSync(name, isFolder ? 0o777 : 0o666);
    return !isFolder;
  };
  share("", true);
  Array.from(folder.walk("", share));
}

/** Removes a folder that a sandbox wrote, in which it may have left folders that cannot be written. */
export function removeTree(dir: string): void {
  try {
    rmSync(dir, { recursive: true, force: true });
  } catch {
    const open = (path: string, isFolder: boolean): boolean => {
      if (isFolder) chmodSync(bytesOf(join(dir, path)), 0o700);
      return !isFolder;
    };
    open("", true);
    Array.from(new Folder(dir).walk("", open));
    rmSync(dir, { recursive: true, force: true });
  }
}
