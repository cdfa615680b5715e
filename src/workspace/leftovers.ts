// What the agent left in a private git directory. The sandbox wrote it, so git is run only on a copy of its data.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { quote } from "../sandbox/quote.js";
import { each, Folder } from "./folder.js";
import { git, initGitDir, setAlternates, unlessRefused } from "./git.js";
import { removeTree } from "./layout.js";
import { listed, namesIn } from "./names.js";
import { gitDirOf } from "./private-git.js";
import type { State } from "./state.js";

/** The files of a git directory that are history, as against configuration or code. */
export const HISTORY =
  /^(HEAD|index|packed-refs|logs\/refs\/stash|(refs|reftable)(\/(?!\.)[^/]+)+|objects\/([0-9a-f]{2}\/[0-9a-f]+|pack\/pack-\w+\.(pack|idx)))$/;
const MAX_STASHES = 100;

export interface Leftover {
  /** The repository's folder in the workspace. */
  path: string;
  /** A git directory that is safe to fetch from. Its refs/left/ has these branches and stashes. */
  dir: string;
  commits: number;
  branches: string[];
  stashes: number;
}

export async function leftoversOf(runDir: string, state: State): Promise<Leftover[]> {
  const found: Leftover[] = [];
  for (const [index, { path, objects }] of state.repositories.entries()) {
    const live = new Folder(gitDirOf(runDir, index, "live"));
    const [start, dir] = [gitDirOf(runDir, index, "start"), gitDirOf(runDir, index, "left")];
    removeTree(dir);
    const history = [...live.walk()].filter((file) => HISTORY.test(file));
    if (!history.some((file) => file.startsWith("objects/"))) continue;
    initGitDir(dir, {});
    cpSync(join(start, "config"), join(dir, "config"));
    new Folder(start).copy("shallow", join(dir, "shallow"));
    setAlternates(dir, objects);
    await each(history, (file) => live.copy(file, join(dir, file)));
    const left = await nameNewWork(dir, start);
    if (left.commits + left.stashes > 0) found.push({ path, dir, ...left });
    else removeTree(dir);
  }
  return found;
}

async function nameNewWork(dir: string, start: string): Promise<Omit<Leftover, "path" | "dir">> {
  const lines = async (gitDir: string, args: string[], input?: string[]): Promise<string[]> => {
    const output = await git(args, { gitDir, input: input?.map((line) => `${line}\n`).join("") }).catch(
      unlessRefused,
    );
    return output ? namesIn(output, "\n") : [];
  };
  const [old, refs, stashes] = await Promise.all([
    lines(start, ["show-ref", "--head", "--hash"]),
    lines(dir, ["show-ref", "--head", "--heads", "--tags", "--dereference"]),
    lines(dir, ["rev-list", "--walk-reflogs", `--max-count=${MAX_STASHES}`, "refs/stash", "--"]),
  ]);
  const tips = refs.map((line) => line.split(" ") as [id: string, ref: string]);
  const range = [...tips.map(([id]) => id), ...old.map((id) => `^${id}`)];
  const commits = new Set(await lines(dir, ["rev-list", "--ignore-missing", "--stdin"], range));
  const branches = new Map<string, string>();
  for (const [id, ref] of tips) {
    const named = ref === "HEAD" && tips.some(([other, name]) => other === id && name !== "HEAD");
    const name = ref === "HEAD" ? "detached" : ref.replace(/^refs\/(heads\/)?|\^\{\}$/g, "");
    if (commits.has(id) && !named) branches.set(name, id);
  }
  const all = new Map([...branches, ...stashes.map((id, index) => [`stash-${index}`, id] as const)]);
  await lines(
    dir,
    ["update-ref", "--stdin"],
    [...all].map(([name, id]) => `update refs/left/${name} ${id}`),
  );
  return { commits: commits.size, branches: [...branches.keys()], stashes: stashes.length };
}

export function leftoverNote({ path, dir, commits, branches, stashes }: Leftover, runId: string): string {
  const name = `sandbox-agent/${runId.replace(/[^\w-]/g, "-")}`;
  const command = path === "" ? "git" : `git -C ${quote(path)}`;
  const what = [
    commits > 0 && `${commits} ${commits === 1 ? "commit" : "commits"} (on ${listed(branches)})`,
    stashes > 0 &&
      `${stashes === 1 ? "a stash" : `${stashes} stashes`}, which may hold your uncommitted work,`,
  ].filter(Boolean);
  const fetch = `${command} fetch ${quote(dir)} '+refs/left/*:refs/${name}/*'`;
  const unstash = stashes > 0 ? `, then \`${command} stash apply ${name}/stash-0\`` : "";
  return `The agent left ${what.join(" and ")} in the sandbox's own git directory. To get that: \`${fetch}\`${unstash}.`;
}
