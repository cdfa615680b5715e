import { open } from "node:fs/promises";
import { joinEnds } from "../agent/clip.js";

/** A file's text, or its two ends if it has more than `max` bytes. Undefined if there is no such file. */
export async function readExcerpt(path: string, max: number): Promise<string | undefined> {
  const file = await open(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ENOENT") throw error;
  });
  if (!file) return undefined;
  async function read(position: number, length: number): Promise<string> {
    const buffer = Buffer.alloc(length);
    await file?.read({ buffer, position });
    return buffer.toString();
  }
  try {
    const { size } = await file.stat();
    if (size <= max) return await read(0, size);
    const tail = Math.floor(max * 0.75);
    return joinEnds(await read(0, max - tail), size - max, await read(size - tail, tail));
  } finally {
    await file.close();
  }
}
