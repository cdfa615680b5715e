import { isUtf8 } from "node:buffer";

/** Text never holds a NUL, unless it is UTF-16, which the tools treat as binary too. */
export function isBinary(bytes: Buffer): boolean {
  return bytes.subarray(0, 8192).includes(0);
}

/** A file with stray bytes is still UTF-8 if it also has real multi-byte characters. */
export function encodingOf(bytes: Buffer): "utf8" | "latin1" {
  return isUtf8(bytes) || /[^\0-\x7f\ufffd]/.test(bytes.toString()) ? "utf8" : "latin1";
}

/** The text as an editor would show it, without a BOM. */
export function decode(bytes: Buffer): string {
  return bytes.toString(encodingOf(bytes)).replace(/^\ufeff/, "");
}

export function numbered(lines: readonly string[], first: number): string {
  return lines.map((line, index) => `${first + index}\t${line}`).join("\n");
}
