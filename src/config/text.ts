import { RunError } from "../agent/errors.js";

/** Reads a stream to its end as text, and stops as soon as it passes the limit. */
export async function readText(source: AsyncIterable<Buffer>, name: string, maxMb: number): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > maxMb * 2 ** 20) throw new RunError("invalid", `${name} is over the limit of ${maxMb} MB.`);
    chunks.push(chunk);
  }
  const text = decode(Buffer.concat(chunks));
  if (text.includes("\0")) throw new RunError("invalid", `${name} is not text. Save it as UTF-8.`);
  return text.replace(/\r\n?/g, "\n");
}

/** Text as editors save it: UTF-8 or UTF-16, with or without a BOM, or else Windows' Latin-1. */
function decode(bytes: Buffer): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) {
    return new TextDecoder("utf-16le").decode(bytes);
  }
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) {
    return new TextDecoder("utf-16be").decode(bytes);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}
