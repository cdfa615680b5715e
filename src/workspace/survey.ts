import { RunError } from "../agent/errors.js";
import { each, type Folder } from "./folder.js";
import { DEPENDENCY_FOLDERS, type Ignores, looksVirtualenv } from "./ignore-rules.js";
import { baseOf, child, isWithin } from "./names.js";

const MAX_FILES = 2_000_000;

/** One look at all of a folder, ignored files too. */
export interface Survey {
  /** The names of what is not a folder, by folder, outermost first. */
  files: Map<string, string[]>;
  /** The folders that hold a `.git`. */
  repositories: string[];
  /** The folders of dependencies, which are not looked into. */
  dependencies: string[];
}

export async function surveyOf(
  folder: Folder,
  skipped: readonly string[],
  isSecret: (path: string) => boolean,
): Promise<Survey> {
  const survey: Survey = { files: new Map([["", []]]), repositories: [], dependencies: [] };
  let count = 0;
  await each(survey.files, ([dir, names]) => {
    const entries = folder.list(dir);
    if (dir !== "" && looksVirtualenv(entries) && !needsCover(folder, dir, isSecret)) {
      survey.files.delete(dir);
      return void survey.dependencies.push(dir);
    }
    for (const { name, isFolder } of entries) {
      const path = child(dir, name);
      if (name === ".git") survey.repositories.push(dir);
      else if (!isFolder) names.push(name);
      else if (DEPENDENCY_FOLDERS.includes(name)) survey.dependencies.push(path);
      else if (!skipped.includes(path)) survey.files.set(path, []);
    }
    count += names.length + 1;
    if (count > MAX_FILES) {
      throw new RunError(
        "invalid",
        `${folder.root} holds over two million files. Name a smaller folder with --repo.`,
      );
    }
  });
  return survey;
}

/** Anyone can write a pyvenv.cfg, so one must not keep a secret file or a `.git` from being found. */
function needsCover(folder: Folder, dir: string, isSecret: (path: string) => boolean): boolean {
  return folder.list(dir).some(({ name, isFolder }) => {
    const path = child(dir, name);
    if (name === ".git") return true;
    return isFolder
      ? !DEPENDENCY_FOLDERS.includes(name) && needsCover(folder, path, isSecret)
      : isSecret(path);
  });
}

/** As if these folders had been skipped. */
export function leaveOut({ files }: Survey, dirs: readonly string[]): void {
  for (const dir of files.keys()) if (dirs.some((left) => isWithin(dir, left))) files.delete(dir);
}

export function pathsNamed({ files }: Survey, wanted: (name: string, dir: string) => boolean): string[] {
  return [...files].flatMap(([dir, names]) =>
    names.filter((name) => wanted(name, dir)).map((name) => child(dir, name)),
  );
}

export function unignored({ files }: Survey, ignores: Ignores): string[] {
  return [...files].flatMap(([dir, names]) =>
    dir !== "" && ignores(dir, true)
      ? []
      : names.map((name) => child(dir, name)).filter((path) => !ignores(path)),
  );
}

export function isGitEntry(path: string): boolean {
  return baseOf(path) === ".git";
}
