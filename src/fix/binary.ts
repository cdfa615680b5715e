// Git writes a binary file's change as deflated bytes in base 85: either the whole file, or a delta.
import { inflateSync } from "node:zlib";

const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const MARK = "\nGIT binary patch\n";

export function isBinary(section: Buffer): boolean {
  return section.includes(MARK);
}

/** The bytes that one file's section of a patch brings in, if it is binary. */
export function binaryGain(section: Buffer): Buffer {
  if (!isBinary(section)) return Buffer.alloc(0);
  const start = section.lastIndexOf(MARK) + MARK.length;
  const [kind = "", ...lines] = section.toString("latin1", start, section.indexOf("\n\n", start)).split("\n");
  const bytes = inflateSync(Buffer.concat(lines.map(decoded)));
  return kind.startsWith("delta") ? insertedBy(bytes) : bytes;
}

/** A line starts with its length. Only the last is padded, and inflating ignores the padding. */
function decoded(line: string): Buffer {
  const bytes = Buffer.alloc(((line.length - 1) / 5) * 4);
  for (let at = 1, to = 0; at < line.length; to += 4) {
    let value = 0;
    for (const end = at + 5; at < end; at++) value = value * 85 + DIGITS.indexOf(line.charAt(at));
    bytes.writeUInt32BE(value, to);
  }
  return bytes;
}

/** A delta is two sizes, and then steps that each insert up to 127 bytes or copy from the old file. */
function insertedBy(delta: Buffer): Buffer {
  const afterSize = (from: number): number => delta.findIndex((byte, at) => at >= from && byte < 0x80) + 1;
  const pieces: Buffer[] = [];
  for (let at = afterSize(afterSize(0)); at < delta.length; ) {
    const step = delta.readUInt8(at++);
    if (step < 0x80) pieces.push(delta.subarray(at, (at += step)));
    else for (let bits = step & 0x7f; bits > 0; bits >>= 1) at += bits & 1;
  }
  return Buffer.concat(pieces);
}
