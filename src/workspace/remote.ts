// Files in a sandbox that shares no folder with the host, by way of sh, find, stat, xargs and tar.
import { buffer } from "node:stream/consumers";
import { RunError } from "../agent/errors.js";
import { sh } from "../sandbox/quote.js";
import { type Sandbox, SCRATCH } from "../sandbox/sandbox.js";
import { type Content, type Folder, MAX_FILE_BYTES, modeOf } from "./folder.js";
import { listOf, nameOf, namesIn } from "./names.js";

const DEADLINE_MS = 10 * 60_000;
const BATCH_BYTES = 32 * 2 ** 20;
const MAX_OUTPUT = 256 * 2 ** 20;
const TOOLS = ["find", "stat", "tar", "xargs"];

/** No path holds "//", so it can start each record whatever the names hold. The first record is the time. */
const LIST = `cd "$1" || exit 90; shift
: >${SCRATCH}/now; stat -c '//%z' ${SCRATCH}/now || exit 90
find . \\( -name .git "$@" \\) -prune -o \\( -type f -o -type l \\) -exec stat -c '//%f %s %i %z/%n' {} + 2>/dev/null
status=$?; printf //; exit $status`;
const GONE = `cd "$1" && xargs -0 sh -c 'for p; do [ -e "$p" ] || [ -L "$p" ] || printf "%s\\0" "$p"; done' sh`;
const PACK = `cd "$1" && TAR_OPTIONS=--no-unquote xargs -0 tar -cf - 2>/dev/null`;

export interface Listed {
  size: number;
  /** Differs after any write. */
  stamp: string;
  /** Written so lately that a further write could leave the same stamp. */
  fresh: boolean;
}

export class Remote {
  constructor(private readonly sandbox: Sandbox) {}

  /** Those of the programs needed that the image lacks. */
  async missingTools(): Promise<string[]> {
    const script = 'for name; do command -v "$name" >/dev/null || echo "$name"; done';
    return namesIn(await this.#must(sh(script, ...TOOLS)), "\n");
  }

  /** The files and links beneath `dir`. The list is not `complete` if something could not be read. */
  async list(
    dir: string,
    pruned: readonly string[] = [],
  ): Promise<{ files: Map<string, Listed>; complete: boolean }> {
    const tests = pruned.flatMap((path) => ["-o", "-path", `./${path.replace(/[\\*?[]/g, "\\$&")}`]);
    const { exitCode, output } = await this.#run(sh(LIST, dir, ...tests));
    const [now, ...records] = namesIn(output.subarray(2), "\n//");
    const files = new Map<string, Listed>();
    if (exitCode === 90 || now === undefined) return { files, complete: false };
    for (const record of records) {
      const [, stamp, size, time = "", path] = /^(\w+ (\d+) \d+ ([^/]*))\/\.\/(.*)$/s.exec(record) ?? [];
      if (stamp && path) files.set(path, { size: Number(size), stamp, fresh: time >= now });
    }
    return { files, complete: exitCode === 0 };
  }

  async gone(dir: string, paths: readonly string[]): Promise<string[]> {
    return paths.length === 0 ? [] : namesIn(await this.#must(sh(GONE, dir), listOf(paths)));
  }

  /** Hands over each file that could be read. Nothing else in the archive is taken, and nothing is extracted. */
  async fetch(
    dir: string,
    files: Iterable<readonly [string, Listed]>,
    take: (path: string, content: Content) => void,
  ): Promise<void> {
    const { extract } = (await import("tar-stream")).default;
    const small = [...files].filter(([, { size }]) => size <= MAX_FILE_BYTES);
    for (const batch of batches(small, ([, { size }]) => size)) {
      const wanted = new Set(batch.map(([path]) => path));
      const { output } = await this.#run(sh(PACK, dir), listOf([...wanted].map((path) => `./${path}`)));
      const entries = extract({ filenameEncoding: "latin1" } as Parameters<typeof extract>[0]);
      const seen = new Map<string, Content>();
      entries.end(output);
      for await (const entry of entries) {
        const { name, type, linkname, mode, pax } = entry.header as typeof entry.header & { pax?: object };
        const raw = (text: string): Buffer => Buffer.from(text, pax ? "utf8" : "latin1");
        const bytes = await buffer(entry);
        const link = linkname ?? "";
        let content: Content | undefined;
        if (type === "file") content = { mode: modeOf(mode), bytes };
        if (type === "symlink") content = { mode: "120000", bytes: raw(link) };
        if (type === "link") content = seen.get(link);
        if (!content) continue;
        seen.set(name, content);
        const path = nameOf(raw(name)).replace(/^\.\//, "");
        if (wanted.delete(path)) take(path, content);
      }
    }
  }

  /** Puts files of the host at `to(path)`, an absolute path, and tells `sent` what each held. */
  async send(
    from: Folder,
    paths: readonly string[],
    to: (path: string) => string,
    sent?: (path: string, content: Content) => void,
  ): Promise<void> {
    const { pack } = (await import("tar-stream")).default;
    const found = paths.flatMap((path) => {
      const stats = path.isWellFormed() ? from.stat(path) : undefined;
      return stats ? [{ path, stats }] : [];
    });
    for (const batch of batches(found, ({ stats }) => stats.size)) {
      const archive = pack();
      for (const { path, stats } of batch) {
        const header = { name: to(path).slice(1), mode: stats.mode & 0o777, mtime: stats.mtime };
        const content = from.read(path);
        if (stats.isDirectory()) archive.entry({ ...header, type: "directory", mode: 0o755 });
        else if (content?.mode === "120000")
          archive.entry({ ...header, type: "symlink", linkname: nameOf(content.bytes) });
        else if (content) archive.entry(header, content.bytes);
        else if (stats.size > MAX_FILE_BYTES) await this.#sendLarge(from, path, to(path), stats);
        if (content) sent?.(path, content);
      }
      archive.finalize();
      await this.#must(sh("tar -xof - -C /"), await buffer(archive));
    }
  }

  async remove(dir: string, paths: readonly string[]): Promise<void> {
    if (paths.length > 0) await this.#must(sh('cd "$1" && xargs -0 rm -rf --', dir), listOf(paths));
  }

  async #sendLarge(
    from: Folder,
    path: string,
    to: string,
    { size, mode }: { size: number; mode: number },
  ): Promise<void> {
    await this.#must(sh('mkdir -p "${1%/*}" && : >"$1"', to));
    for (let at = 0; at < size; at += BATCH_BYTES) {
      await this.#must(sh('cat >>"$1"', to), from.part(path, at, BATCH_BYTES));
    }
    await this.#must(["chmod", (mode & 0o777).toString(8), to]);
  }

  async #must(argv: readonly string[], stdin?: Buffer): Promise<Buffer> {
    const { exitCode, output } = await this.#run(argv, stdin);
    if (exitCode === 0) return output;
    throw failure(output.subarray(-500).toString().trim() || `exit code ${exitCode}`);
  }

  async #run(argv: readonly string[], stdin?: Buffer): Promise<{ exitCode: number; output: Buffer }> {
    const chunks: Buffer[] = [];
    const tooMuch = new AbortController();
    let size = 0;
    const onOutput = (chunk: Buffer): void => {
      size += chunk.length;
      if (size > MAX_OUTPUT) tooMuch.abort(failure("it answered with over 256 MiB"));
      else chunks.push(chunk);
    };
    const options = { stdin, onOutput, cwd: "/", timeoutMs: DEADLINE_MS, signal: tooMuch.signal };
    const { exitCode, timedOut } = await this.sandbox.exec(argv, options);
    if (timedOut) throw failure("it took over 10 minutes");
    return { exitCode, output: Buffer.concat(chunks) };
  }
}

function failure(cause: string): RunError {
  return new RunError("error", `Files could not be moved to or from the sandbox: ${cause}`);
}

function* batches<Item>(items: readonly Item[], sizeOf: (item: Item) => number): Generator<Item[]> {
  let batch: Item[] = [];
  let bytes = 0;
  for (const item of items) {
    batch.push(item);
    // An archive spends about this much on each entry.
    bytes += sizeOf(item) + 2048;
    if (bytes < BATCH_BYTES) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}
