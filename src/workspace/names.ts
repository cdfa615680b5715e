// Paths here are relative, with "/". A name that is not UTF-8 keeps its high bytes as lone surrogates.
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { isAbsolute, relative, sep } from "node:path";

const ESCAPE = 0xdc00;

export function nameOf(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return Array.from(bytes, (byte) => String.fromCharCode(byte < 0x80 ? byte : ESCAPE + byte)).join("");
}

export function bytesOf(text: string): Buffer {
  if (text.isWellFormed()) return Buffer.from(text);
  const parts = text.split(/([\udc80-\udcff])/u);
  return Buffer.concat(
    parts.map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) - ESCAPE) : Buffer.from(part))),
  );
}

/** The names in a list whose items each end with `end`. */
export function namesIn(list: Buffer, end = "\0"): string[] {
  if (isUtf8(list)) return list.toString().split(end).slice(0, -1);
  const items = list.toString("latin1").split(end).slice(0, -1);
  return items.map((item) => nameOf(Buffer.from(item, "latin1")));
}

export function listOf(names: readonly string[]): Buffer {
  return bytesOf(names.map((name) => `${name}\0`).join(""));
}

export function child(dir: string, name: string): string {
  return dir === "" || name === "" ? dir + name : `${dir}/${name}`;
}

export function baseOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function dirOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

/** The folders above a path, outermost first, without the root. */
export function parentsOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

export function isWithin(path: string, dir: string): boolean {
  return dir === "" || path === dir || path.startsWith(`${dir}/`);
}

/** Where one absolute path is beneath another, if it is. */
export function pathBeneath(root: string, path: string): string | undefined {
  const way = relative(root, path);
  return way.split(sep)[0] === ".." || isAbsolute(way) ? undefined : way.split(sep).join("/");
}

/** A file name that stands for an absolute path. */
export function keyOf(path: string): string {
  return createHash("sha256").update(path).digest("hex").slice(0, 24);
}

/** False for a path that leaves its root, or enters what some file system takes for `.git`. */
export function isPlainPath(path: string): boolean {
  const seen = path.replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, "");
  return !/(^|\/)\.{0,2}(\/|$)|(^|[/\\])(\.\.|(\.git|git~1)[. ]*(:[^/]*)?)([/\\]|$)|\0/i.test(seen);
}

/** For a sentence: the first few, and how many more. */
export function listed(paths: readonly string[], most = 8): string {
  const shown = paths.slice(0, most).map((path) => path.toWellFormed().replaceAll("\n", "␊"));
  return shown.join(", ") + (paths.length > most ? ` and ${paths.length - most} more` : "");
}
