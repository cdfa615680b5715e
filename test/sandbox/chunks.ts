import fc from "fast-check";

/** Sizes with which to cut a stream, small enough to land inside headers, markers and characters. */
export const chunkSizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

export function cut(data: Buffer, sizes: number[]) {
  const chunks: Buffer[] = [];
  for (let at = 0, i = 0; at < data.length; i++) {
    const end = at + (sizes[i % sizes.length] ?? 1);
    chunks.push(data.subarray(at, end));
    at = end;
  }
  return chunks;
}
