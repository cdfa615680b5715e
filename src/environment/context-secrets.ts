import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import type { Settings } from "../config/settings.js";
import { stateHome } from "../runs/home.js";
import { Folder } from "../workspace/folder.js";
import { capture, topOf, trackedIn } from "../workspace/private-git.js";
import { hiddenOf, looksSecret } from "../workspace/secrets.js";

/** The parts of a git directory that hold remotes' addresses, and so at times a token. */
const GIT_PRIVATE = /(^|\/)\.git\/(modules\/.+\/)?(config|FETCH_HEAD|logs)$/;

/** What a build must not see, since `COPY . .` would hand the agent the files that its workspace hides. */
export async function hiddenFromBuild(
  context: string,
  project: string,
  settings: Pick<Settings, "secretFiles" | "reveal">,
): Promise<(path: string, isFolder: boolean) => boolean> {
  const [root, base] = await Promise.all([realpath(context), realpath(project)]);
  const tracked = await trackedUnder(root);
  const isSecret = looksSecret(settings.secretFiles);
  const revealing = { reveal: settings.reveal, emit: (): void => {} };
  return (path, isFolder) => {
    const full = join(root, path);
    if (GIT_PRIVATE.test(path) || full === stateHome()) return true;
    if (isFolder) return false;
    const inProject = relative(base, full);
    if (!isSecret(inProject) || tracked.has(full)) return false;
    return hiddenOf(new Folder(base), [inProject], revealing).length > 0;
  };
}

async function trackedUnder(dir: string): Promise<Set<string>> {
  const top = topOf(dir);
  if (top === undefined) return new Set();
  const gitDir = await mkdtemp(join(tmpdir(), "sandbox-agent-"));
  try {
    await capture(top, gitDir, true);
    return new Set((await trackedIn(gitDir)).files.map((path) => resolve(top, path)));
  } finally {
    await rm(gitDir, { recursive: true, force: true });
  }
}
