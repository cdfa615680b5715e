import { execFile } from "node:child_process";
import { chown, mkdir, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "../agent/errors.js";
import type { Watch } from "../backend/watch.js";
import { readText } from "../config/text.js";
import { debug } from "../log.js";
import type { Mount } from "../sandbox/sandbox.js";
import type { Workspace } from "../workspace/workspace.js";
import { openPlain } from "./survey.js";

const PROGRAM_MS = 10 * 60_000;
const NAMES_TOLD = 8;
/** How npm's packages of native code are named, as in @esbuild/darwin-arm64. */
const NATIVE_PACKAGE = /(?:^|[/+-])(darwin|win32|freebsd|android|linux)-(x64|arm64|ia32|arm)\b/;

const run = promisify(execFile);

/** Folders of the run's own, mounted over the dependencies that the host installed. */
export interface Shields {
  mounts: Mount[];
  facts: string[];
  close(): Promise<void>;
}

interface ShieldOptions extends Watch {
  workspace: Pick<Workspace, "root" | "owner" | "dependencies">;
  repo?: string;
  stateDir: string;
  /** Whether a shield starts as a copy of the host's folder, where that can work in the sandbox. */
  seed: boolean;
}

/** Only folders that exist are covered, so the engine leaves no mount point in the project. */
export async function raiseShields(dir: string, options: ShieldOptions): Promise<Shields> {
  const { workspace, stateDir, seed, signal, emit } = options;
  const home = join(stateDir, "dependencies");
  const close = (): Promise<void> => rm(home, { recursive: true, force: true });
  const folders = installedFolders(workspace);
  const mounts: Mount[] = [];
  const empty: string[] = [];
  await close();
  for (const folder of folders) {
    const original = join(dir, folder);
    const source = join(home, String(mounts.length));
    await mkdir(home, { recursive: true });
    const usable = seed && (await worksInSandbox(original, `${workspace.root}/${folder}`));
    // A copy of the project is the run's own already.
    if (usable && dir !== options.repo) continue;
    if (usable) emit({ type: "progress", step: "Copying the installed dependencies" });
    if (!usable || !(await copy(original, source, signal))) {
      await mkdir(source);
      if (process.getuid?.() === 0) await chown(source, workspace.owner.uid, workspace.owner.gid);
      empty.push(folder);
    }
    mounts.push({ source, target: `${workspace.root}/${folder}`, readOnly: false });
  }
  const facts = [];
  const covered = mounts.map(({ target }) => target.slice(workspace.root.length + 1));
  if (covered.length > 0) {
    facts.push(`These are mount points, which can be emptied but not removed or renamed: ${some(covered)}.`);
  }
  if (seed && empty.length > 0) facts.push(`Nothing is installed yet in ${some(empty)}.`);
  return { mounts, facts, close };
}

/** The workspace counts Python's caches among the dependencies, but any platform can use or remake those. */
export function installedFolders({ dependencies }: Pick<Workspace, "dependencies">): string[] {
  return dependencies.filter((folder) => !/(^|\/)(__pycache__|\.pytest_cache)$/.test(folder));
}

async function worksInSandbox(original: string, target: string): Promise<boolean> {
  try {
    if (basename(original) !== "node_modules") {
      // A virtual environment works only at the path where it was made.
      const activate = await openPlain(join(original, "bin", "activate"));
      const text = await readText(activate.createReadStream(), "activate", 1);
      return text.split(/[\s='"]+/).includes(target);
    }
    const top = await readdir(original);
    const groups = top.filter((name) => name.startsWith("@") || name === ".pnpm");
    const inner = await Promise.all(groups.map((name) => readdir(join(original, name)).catch(() => [])));
    const platforms = [top, ...inner].flat().flatMap((name) => {
      const [, os, arch] = NATIVE_PACKAGE.exec(name) ?? [];
      return os ? [`${os}-${arch}`] : [];
    });
    return platforms.length > 0 ? platforms.includes(`linux-${process.arch}`) : process.platform === "linux";
  } catch {
    return false;
  }
}

/** `cp` is many times faster than Node's own copy, and shares the blocks where the file system can. */
async function copy(from: string, to: string, signal: AbortSignal): Promise<boolean> {
  try {
    await run("cp", ["-a", from, to], { signal, timeout: PROGRAM_MS });
    return true;
  } catch (error) {
    await rm(to, { recursive: true, force: true });
    signal.throwIfAborted();
    debug("dependencies not copied", { reason: messageOf(error) });
    return false;
  }
}

function some(folders: string[]): string {
  const more = folders.length > NAMES_TOLD ? ` and ${folders.length - NAMES_TOLD} more` : "";
  const names = folders.slice(0, NAMES_TOLD).map((folder) => JSON.stringify(folder));
  return names.join(", ") + more;
}
