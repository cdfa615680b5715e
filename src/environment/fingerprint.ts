import { lstat, readlink } from "node:fs/promises";
import { basename, join } from "node:path";
import { readText } from "../config/text.js";
import { isManifest, isRequirements, namesIn, onlyInstalls, pullsInSources } from "./reads.js";
import { digestOf, digestOfFile, openPlain, type Survey } from "./survey.js";

const MAX_MANIFEST_MB = 64;
/** Past this, a file counts by its size and time, since reading it would cost more than most setups. */
const MAX_READ = 64 * 2 ** 20;
const FILES_AT_ONCE = 32;

/** The state of some of a project's files. */
export interface Fingerprint {
  digest: string;
  /** The SHA-256 of each plain file that was read. */
  contents: Map<string, string>;
}

/** Of the lockfiles and manifests, if the command can depend on nothing else. */
export async function fingerprintInputs(
  survey: Survey,
  command: string,
  signal: AbortSignal,
): Promise<Fingerprint | undefined> {
  if (!onlyInstalls(command)) return undefined;
  const named = (text: string): string[] => {
    const names = new Set(namesIn(text));
    return survey.files.filter((path) => names.has(basename(path)));
  };
  const inputs = new Set([...survey.files.filter(isManifest), ...named(command)]);
  for (const path of inputs) {
    // A symlink stands for a file that has some other name.
    const text = await openPlain(join(survey.dir, path))
      .then((file) => readText(file.createReadStream(), path, MAX_MANIFEST_MB))
      .catch(() => (path.endsWith(".lockb") ? "" : undefined));
    if (text === undefined || pullsInSources(path, text)) return undefined;
    if (isRequirements(path)) for (const more of named(text)) inputs.add(more);
  }
  return fingerprint(survey.dir, [...inputs].sort(), signal);
}

export async function fingerprint(dir: string, paths: string[], signal: AbortSignal): Promise<Fingerprint> {
  const contents = new Map<string, string>();
  async function describe(path: string): Promise<unknown> {
    const full = join(dir, path);
    const stats = await lstat(full);
    if (stats.isSymbolicLink()) return [path, "link", await readlink(full)];
    const content = stats.size > MAX_READ ? undefined : await digestOfFile(full).catch(() => undefined);
    if (content) contents.set(path, content);
    return [path, stats.mode & 0o100, content ?? [stats.size, stats.mtimeMs]];
  }
  let digest = "";
  for (let at = 0; at < paths.length; at += FILES_AT_ONCE) {
    signal.throwIfAborted();
    digest = digestOf(digest, await Promise.all(paths.slice(at, at + FILES_AT_ONCE).map(describe)));
  }
  return { digest, contents };
}
