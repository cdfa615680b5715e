import { accessSync, constants, lstatSync, type Stats, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { each, type Folder, MAX_FILE_BYTES, orAbsent } from "./folder.js";
import { Glance, stampOf } from "./glance.js";
import { type Ignores, ignoresOf } from "./ignore-rules.js";
import { baseOf, bytesOf, dirOf, isPlainPath, listOf, namesIn, parentsOf } from "./names.js";
import { clearStaged, isStaged, STAGED_RULE } from "./staged.js";
import type { Change, State, Version } from "./state.js";
import { type Store, stagedVersions, versionOf } from "./store.js";

/** Past this, git tells which of them really changed sooner than they can be read. */
const MAX_TOUCHED = 20;

/** A change, and when the file was last touched. A deletion has no time. */
export type Sighting = Change & { at?: number };

/** Paths, with their versions in the index. A new repository's ends in a slash. */
type Listing = Map<string, Version>;

/**
 * Finds what changed in a folder of the host. Git compares it with an index of the start, which is never written
 * again; the few files that differ are read here, where no link is followed, and remembered in `state.seen`.
 */
export class FolderTracker {
  readonly #ignores: Ignores;
  #glance?: Glance;
  #listed?: Listing;
  #index?: Listing;

  constructor(
    readonly folder: Folder,
    private readonly store: Store,
    private readonly state: State,
  ) {
    this.#ignores = ignoresOf(state, state.secrets);
  }

  /** Makes the index, before a sandbox can write. What git could not take is left for the first scan. */
  async begin(paths: readonly string[]): Promise<void> {
    writeFileSync(
      join(this.store.dir, "rules"),
      bytesOf(`${[...this.state.rules, STAGED_RULE].join("\n")}\n`),
    );
    const folders = [...new Set(paths.map(dirOf))];
    const real = new Set(folders.filter((dir) => dir === "" || this.folder.stat(dir)?.isDirectory()));
    const indexed: string[] = [];
    this.state.seen = [];
    await each(paths, (path) => {
      const file = bytesOf(`${this.folder.root}/${path}`);
      const stats = real.has(dirOf(path))
        ? orAbsent(() => lstatSync(file, { throwIfNoEntry: false }))
        : undefined;
      if (stats && isIndexable(file, stats)) indexed.push(path);
      else if (stats) this.state.seen.push([path, null, ""]);
    });
    await this.#git(["update-index", "--add", "--remove", "-z", "--stdin"], listOf(indexed));
    this.#glance = new Glance(this.folder, this.#ignores, indexed);
  }

  /** Call it while no tool is writing: it also removes what a write that was cut short left behind. */
  async scan(): Promise<Sighting[]> {
    const listed = await this.#suspects();
    const known = new Map<string, [Version, string]>();
    for (const [path, version] of listed) {
      const name = path.replace(/\/$/, "");
      known.set(name, [listed.get(name) ?? version, ""]);
    }
    for (const [path, version, stamp] of this.state.seen) known.set(path, [version, stamp]);
    for (const path of this.state.secrets) known.delete(path);

    const seen: State["seen"] = [];
    const changes: Sighting[] = [];
    await each(known, ([path, [before, lastStamp]]) => {
      if (!isPlainPath(path)) return;
      const stats = this.folder.stat(path);
      if (isStaged(path)) return clearStaged(this.folder, path);
      // Git does not look into a new repository, even where a file was.
      if (stats?.isDirectory() && (listed.has(`${path}/`) || this.#isNewRepository(path))) {
        for (const inner of this.folder.walk(path, this.#ignores)) {
          if (!known.has(inner)) known.set(inner, [null, ""]);
        }
      }
      const stamp = stampOf(stats);
      const after = stamp !== "" && stamp === lastStamp ? before : versionAt(this.folder, path, this.store);
      seen.push([path, after, stamp]);
      if (after !== before)
        changes.push({ path, before, after, at: after === null ? undefined : stats?.ctimeMs });
    });
    this.state.seen = seen;
    return changes;
  }

  /** Whatever may differ from the index and is not in `state.seen`. */
  async #suspects(): Promise<Listing> {
    const last = this.#listed;
    // If git fails below, the next scan must not trust a glance that has already been taken.
    this.#listed = undefined;
    const watched = new Set(this.state.seen.map(([path]) => path));
    const touched = this.#glance?.touched()?.filter((path) => !watched.has(path));
    if (last && touched && touched.length <= MAX_TOUCHED) {
      const index = touched.length > 0 ? (this.#index ??= await this.#readIndex()) : last;
      if (touched.every((path) => index.has(path))) {
        for (const path of touched) last.set(path, index.get(path) ?? null);
        return (this.#listed = last);
      }
    }
    return (this.#listed = await this.#askGit());
  }

  async #askGit(): Promise<Listing> {
    const [differing, others] = await Promise.all([
      this.#git(["diff-files", "--raw", "-z", "--relative", "--ignore-submodules"]),
      this.#git(["ls-files", "--others", "-z", `--exclude-from=${join(this.store.dir, "rules")}`]),
    ]);
    const listing: Listing = new Map(namesIn(others).map((path) => [path, null]));
    const fields = namesIn(differing);
    for (let index = 0; index < fields.length; index += 2) {
      const [mode, , id] = (fields[index] ?? "").slice(1).split(" ");
      listing.set(fields[index + 1] ?? "", `${mode} ${id}`);
    }
    return listing;
  }

  async #readIndex(): Promise<Listing> {
    return stagedVersions(await this.#git(["ls-files", "--stage", "-z"]));
  }

  #isNewRepository(path: string): boolean {
    const known = this.state.repositories.some((repository) => repository.path === path);
    return !known && this.folder.stat(`${path}/.git`) !== undefined;
  }

  #git(args: readonly string[], input?: Buffer): Promise<Buffer> {
    const { root } = this.folder;
    const top = resolve(
      root,
      ...parentsOf(`${this.state.prefix}/`)
        .filter(Boolean)
        .map(() => ".."),
    );
    return this.store.git(["-C", root, ...args], { input, env: { GIT_WORK_TREE: top } });
  }
}

/** What is at a path now. Its content goes into `store`, if one is given. */
export function versionAt(folder: Folder, path: string, store?: Store): Version {
  if (process.platform !== "linux" && !isSpeltSo(folder, path)) return null;
  const content = folder.read(path);
  if (content) return store ? store.put(content) : versionOf(content);
  const stats = folder.stat(path);
  return stats?.isFile() ? `opaque ${stats.size}:${stats.mtimeMs}` : null;
}

function isIndexable(file: Buffer, stats: Stats): boolean {
  if (stats.isSymbolicLink()) return true;
  try {
    if (!(stats.mode & 0o004)) accessSync(file, constants.R_OK);
    return stats.isFile() && stats.size <= MAX_FILE_BYTES;
  } catch {
    return false;
  }
}

/** Where case is ignored, a file that was renamed to another case still answers to its old name. */
function isSpeltSo(folder: Folder, path: string): boolean {
  return parentsOf(`${path}/`).every((part) =>
    folder.list(dirOf(part)).some(({ name }) => name.normalize() === baseOf(part).normalize()),
  );
}
