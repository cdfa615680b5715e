import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { setImmediate } from "node:timers/promises";
import type { User } from "../sandbox/sandbox.js";
import { baseOf, bytesOf, child, dirOf, nameOf, parentsOf } from "./names.js";

/** A larger file is noticed, but its content is not kept. */
export const MAX_FILE_BYTES = 100 * 2 ** 20;

/** A file or a link, with its mode as git writes it. */
export interface Content {
  mode: "100644" | "100755" | "120000";
  bytes: Buffer;
}

type Locate = (name: string) => Buffer;

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = fs.constants;
/** With this, a folder that is open can be named, so that a link put in its place meanwhile leads nowhere. */
const BY_DESCRIPTOR = process.platform === "linux" && fs.existsSync("/proc/self/fd");
const ABSENT = new Set(["ENOENT", "ENOTDIR", "ELOOP", "EACCES", "ENAMETOOLONG", "ENXIO", "EINVAL"]);

/** A folder that a sandbox can write. No link in it is followed, at any depth. */
export class Folder {
  constructor(readonly root: string) {}

  get owner(): User {
    const { uid, gid } = fs.statSync(this.root);
    return { uid, gid };
  }

  stat(path: string): fs.Stats | undefined {
    return orAbsent(() => this.#in(dirOf(path), (at) => fs.lstatSync(at(baseOf(path)))));
  }

  /** Undefined for what is missing, unreadable, too large, or neither a file nor a link. */
  read(path: string): Content | undefined {
    return orAbsent(() =>
      this.#in(dirOf(path), (at): Content | undefined => {
        const name = at(baseOf(path));
        const kind = fs.lstatSync(name);
        if (kind.isSymbolicLink()) return { mode: "120000", bytes: fs.readlinkSync(name, "buffer") };
        return readRegular(name, (fd, { size, mode }) =>
          size > MAX_FILE_BYTES ? undefined : { mode: modeOf(mode), bytes: fs.readFileSync(fd) },
        );
      }),
    );
  }

  /** The text of a regular file, or nothing. */
  text(path: string): string {
    const content = this.read(path);
    return content && content.mode !== "120000" ? nameOf(content.bytes) : "";
  }

  /** Copies a regular file of any size to a path that no sandbox can write, and says whether there was one. */
  copy(path: string, to: string): boolean {
    const copy = (name: Buffer): boolean | undefined =>
      readRegular(name, (fd) => {
        fs.mkdirSync(bytesOf(dirOf(to)), { recursive: true });
        fs.copyFileSync(
          BY_DESCRIPTOR ? `/proc/self/fd/${fd}` : name,
          bytesOf(to),
          fs.constants.COPYFILE_FICLONE,
        );
        return true;
      });
    return orAbsent(() => this.#in(dirOf(path), (at) => copy(at(baseOf(path))))) ?? false;
  }

  /** Part of a regular file. */
  part(path: string, from: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    const read = (fd: number): number => fs.readSync(fd, bytes, 0, length, from);
    return bytes.subarray(0, this.#in(dirOf(path), (at) => readRegular(at(baseOf(path)), read)) ?? 0);
  }

  list(dir: string): { name: string; isFolder: boolean }[] {
    const entries = orAbsent(() =>
      this.#in(dir, (at) => fs.readdirSync(at("."), { withFileTypes: true, encoding: "buffer" as "utf8" })),
    );
    return (entries ?? []).map((entry) => ({
      name: nameOf(entry.name as unknown as Buffer),
      isFolder: entry.isDirectory(),
    }));
  }

  /** All but the folders beneath `dir`, leaving out whatever `skip` names. */
  *walk(dir = "", skip?: (path: string, isFolder: boolean) => boolean): Generator<string> {
    for (const { name, isFolder } of this.list(dir)) {
      const path = child(dir, name);
      if (skip?.(path, isFolder)) continue;
      if (isFolder) yield* this.walk(path, skip);
      else yield path;
    }
  }

  /** Replaces a file, a link or empty folders in one step. A file keeps its owner and who may read it. */
  write(path: string, { mode, bytes }: Content): void {
    const old = this.stat(path);
    if (old?.isDirectory()) this.#removeEmpty(path);
    const put = (at: Locate): void => {
      const staged = at(`.sandbox-agent-${randomBytes(6).toString("hex")}.tmp`);
      try {
        if (mode === "120000") fs.symlinkSync(bytes, staged);
        else writeNew(staged, bytes, mode === "100755", old?.isFile() ? old.mode : undefined);
        give(staged, old ?? this.owner);
        fs.renameSync(staged, at(baseOf(path)));
      } catch (error) {
        fs.rmSync(staged, { force: true });
        throw error;
      }
    };
    this.#in(dirOf(path), put, true);
  }

  /** Removes a file if it can, and nothing else. */
  discard(path: string): void {
    if (this.stat(path)?.isDirectory() !== false) return;
    orAbsent(() => this.#in(dirOf(path), (at) => fs.unlinkSync(at(baseOf(path)))));
  }

  /** Also removes the folders that this leaves empty. */
  remove(path: string): void {
    if (this.stat(path)) this.#in(dirOf(path), (at) => fs.unlinkSync(at(baseOf(path))));
    try {
      for (const dir of parentsOf(path).reverse())
        this.#in(dirOf(dir), (at) => fs.rmdirSync(at(baseOf(dir))));
    } catch {
      // This one holds something.
    }
  }

  #removeEmpty(dir: string): void {
    for (const { name } of this.list(dir)) this.#removeEmpty(child(dir, name));
    this.#in(dirOf(dir), (at) => fs.rmdirSync(at(baseOf(dir))));
  }

  #in<Result>(dir: string, use: (at: Locate) => Result, create = false): Result {
    let base = this.root;
    let held: number | undefined;
    const at: Locate = (name) => bytesOf(`${base}/${name}`);
    try {
      for (const name of dir === "" ? [] : dir.split("/")) {
        if (name === "..") throw new Error(`${dir} leads out of ${this.root}.`);
        if (create && !fs.lstatSync(at(name), { throwIfNoEntry: false })) {
          fs.mkdirSync(at(name));
          give(at(name), this.owner);
        }
        const next = fs.openSync(at(name), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        if (held !== undefined) fs.closeSync(held);
        held = next;
        base = BY_DESCRIPTOR ? `/proc/self/fd/${held}` : `${base}/${name}`;
      }
      return use(at);
    } finally {
      if (held !== undefined) fs.closeSync(held);
    }
  }
}

export function modeOf(permissions: number): Content["mode"] {
  return permissions & 0o100 ? "100755" : "100644";
}

/** Only root can give a file away, and only root's files need it. */
export function give(path: string | Buffer, { uid, gid }: User): void {
  if (process.getuid?.() === 0 && (uid !== 0 || gid !== 0)) fs.lchownSync(path, uid, gid);
}

/** Calls `use` on each item, pausing now and then so that timers and other runs are not held up. */
export async function each<Item>(items: Iterable<Item>, use: (item: Item) => void): Promise<void> {
  let since = performance.now();
  for (const item of items) {
    use(item);
    if (performance.now() - since < 20) continue;
    await setImmediate();
    since = performance.now();
  }
}

export function orAbsent<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (ABSENT.has((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

function readRegular<Result>(name: Buffer, use: (fd: number, stats: fs.Stats) => Result): Result | undefined {
  const fd = fs.openSync(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  try {
    const stats = fs.fstatSync(fd);
    return stats.isFile() ? use(fd, stats) : undefined;
  } finally {
    fs.closeSync(fd);
  }
}

function writeNew(name: Buffer, bytes: Buffer, executable: boolean, like: number | undefined): void {
  const fd = fs.openSync(name, "wx", executable ? 0o777 : 0o666);
  try {
    if (like !== undefined)
      fs.fchmodSync(fd, (like & 0o666) | (executable ? ((like & 0o444) >> 2) | 0o100 : 0));
    fs.writeFileSync(fd, bytes);
  } finally {
    fs.closeSync(fd);
  }
}
