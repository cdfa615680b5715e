import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { deflateSync } from "node:zlib";
import { RunError } from "../agent/errors.js";
import type { Content } from "./folder.js";
import { type GitOptions, git, initGitDir, setAlternates, unlessRefused } from "./git.js";
import { child, listOf, namesIn } from "./names.js";
import { type Change, isOpaque, stored, type Version } from "./state.js";

const KEPT = "../kept";
const BATCH_BYTES = 64 * 2 ** 20;

const idOf = (version: string): string => version.slice(7);
const headerOf = ({ bytes }: Content): Buffer => Buffer.from(`blob ${bytes.length}\0`);

export function versionOf(content: Content): string {
  return `${content.mode} ${createHash("sha1").update(headerOf(content)).update(content.bytes).digest("hex")}`;
}

/**
 * The contents of files, in a git directory that no sandbox sees. While a run lasts it borrows the user's objects
 * and caches the rest; what a step names is kept for good, so that nothing stored depends on the repository.
 */
export class Store {
  readonly dir: string;

  constructor(runDir: string) {
    this.dir = stored(runDir, "store");
  }

  git(args: readonly string[], options: GitOptions = {}): Promise<Buffer> {
    return git(args, { ...options, gitDir: this.dir });
  }

  /** Empties the cache, and from now on borrows from these object stores. */
  async reset(borrowed: readonly string[] = []): Promise<void> {
    for (const name of ["objects", "index", "index.lock"]) {
      await rm(join(this.dir, name), { recursive: true, force: true });
    }
    initGitDir(this.dir, { "core.bare": "false", "core.looseCompression": "1", "core.fsync": "none" });
    mkdirSync(join(this.dir, "kept/pack"), { recursive: true });
    setAlternates(this.dir, [KEPT, ...borrowed]);
    // This outranks every .gitattributes, so bytes are stored as they are.
    writeFileSync(
      join(this.dir, "info/attributes"),
      "* -text !eol -ident !filter !working-tree-encoding !diff\n",
    );
  }

  put(content: Content): string {
    const version = versionOf(content);
    const id = idOf(version);
    const file = join(this.dir, "objects", id.slice(0, 2), id.slice(2));
    if (existsSync(file)) return version;
    const staged = `${file}.${randomBytes(4).toString("hex")}`;
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(staged, deflateSync(Buffer.concat([headerOf(content), content.bytes]), { level: 1 }));
    renameSync(staged, file);
    return version;
  }

  async keep(changes: readonly Change[]): Promise<void> {
    const versions = changes.flatMap(({ before, after }) => [before, after]).filter(hasContent);
    if (versions.length === 0) return;
    const input = versions.map((version) => `${idOf(version)}\n`).join("");
    await this.git(
      ["pack-objects", "-q", "--window=0", "--compression=1", join(this.dir, "kept/pack/pack")],
      {
        input,
      },
    );
  }

  /** The content of each version, in order, with a bounded amount in memory. */
  async *contents(versions: readonly string[]): AsyncGenerator<Content> {
    if (versions.length === 0) return;
    const ask = (flag: string, some: readonly string[]): Promise<Buffer> =>
      this.git(["cat-file", flag], { input: some.map((version) => `${idOf(version)}\n`).join("") });
    const sizes = namesIn(await ask("--batch-check=%(objectsize)", versions), "\n").map(Number);
    if (sizes.some(Number.isNaN)) throw new RunError("error", `A checkpoint is missing from ${this.dir}.`);
    for (let start = 0, end = 0; start < versions.length; start = end) {
      for (let total = 0; end < versions.length && total < BATCH_BYTES; end++) total += sizes[end] ?? 0;
      const batch = versions.slice(start, end);
      const output = await ask("--batch", batch);
      let at = 0;
      for (const [index, version] of batch.entries()) {
        const from = output.indexOf("\n", at) + 1;
        at = from + (sizes[start + index] ?? 0) + 1;
        yield { mode: version.slice(0, 6) as Content["mode"], bytes: output.subarray(from, at - 1) };
      }
    }
  }

  /** `onto`, with the change from `before` to `after` made in it. Undefined if they clash. */
  async merge(onto: Version, before: Version, after: Version): Promise<Version | undefined> {
    if (onto === before || onto === after) return after;
    if (before === after) return onto;
    if (!isFile(onto) || !isFile(before) || !isFile(after)) return undefined;
    const mode = (before.slice(0, 6) === after.slice(0, 6) ? onto : after).slice(0, 6) as Content["mode"];
    if (idOf(before) === idOf(after)) return `${mode} ${idOf(onto)}`;
    if (idOf(before) === idOf(onto)) return `${mode} ${idOf(after)}`;
    return this.#inScratch(async (dir) => {
      const files: string[] = [];
      for await (const { bytes } of this.contents([onto, before, after])) {
        const file = join(dir, String(files.length));
        await writeFile(file, bytes);
        files.push(file);
      }
      const bytes = await this.git(["merge-file", "--stdout", ...files]).catch(unlessRefused);
      return bytes && this.put({ mode, bytes });
    });
  }

  /** `prefix` goes before each path, since `git apply` counts paths from the top of a repository. */
  async patch(changes: readonly Change[], prefix: string): Promise<Buffer> {
    const whole = changes.filter(({ before, after }) => !isOpaque(before) && !isOpaque(after));
    if (whole.length === 0) return Buffer.alloc(0);
    return this.#inScratch(async (dir) => {
      const tree = async (side: "before" | "after"): Promise<string> => {
        const env = await this.#index(join(dir, side), whole, side, prefix);
        return (await this.git(["write-tree"], { env })).toString().trim();
      };
      const trees = await Promise.all([tree("before"), tree("after")]);
      const env = { GIT_INDEX_FILE: join(dir, "none") };
      return this.git(["diff-tree", "-r", "-p", "--binary", "--no-renames", ...trees], { env });
    });
  }

  /** What a patch does to files that start as `changes` do. */
  async applied(patch: Buffer, changes: readonly Change[], prefix: string): Promise<Change[]> {
    if (patch.length === 0) return [];
    return this.#inScratch(async (dir) => {
      const env = await this.#index(join(dir, "index"), changes, "before", prefix);
      await this.git(["apply", "--cached", "--whitespace=nowarn"], { env, input: patch });
      const now = stagedVersions(await this.git(["ls-files", "--stage", "-z"], { env }));
      return changes
        .map((change) => ({ ...change, after: now.get(child(prefix, change.path)) ?? null }))
        .filter(({ before, after }) => before !== after && !isOpaque(before));
    });
  }

  async #index(
    file: string,
    changes: readonly Change[],
    side: "before" | "after",
    prefix: string,
  ): Promise<GitOptions["env"]> {
    const env = { GIT_INDEX_FILE: file };
    const lines = changes.flatMap((one) =>
      hasContent(one[side]) ? [`${one[side]}\t${child(prefix, one.path)}`] : [],
    );
    await this.git(["update-index", "-z", "--index-info"], { env, input: listOf(lines) });
    return env;
  }

  async #inScratch<Result>(use: (dir: string) => Promise<Result>): Promise<Result> {
    const dir = await mkdtemp(join(this.dir, "scratch-"));
    try {
      return await use(dir);
    } finally {
      await rm(dir, { recursive: true, force: true });
    }
  }
}

/** Reads the output of `git ls-files --stage -z`. */
export function stagedVersions(output: Buffer): Map<string, string> {
  return new Map(namesIn(output).map((line) => [line.slice(line.indexOf("\t") + 1), line.slice(0, 47)]));
}

export function hasContent(version: Version): version is string {
  return version !== null && !isOpaque(version);
}

function isFile(version: Version): version is string {
  return version?.startsWith("100") ?? false;
}
