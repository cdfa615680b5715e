import fc from "fast-check";
import { expect, test } from "vitest";
import { MarkerSplitter } from "../../src/sandbox/markers.js";
import { chunkSizes, cut } from "./chunks.js";

const MARKER = "\x1e0123456789abcdef01234567";

/** The output, with each note in its place between « and ». */
function split(chunks: Buffer[], { end = true } = {}) {
  const parts: Buffer[] = [];
  const splitter = new MarkerSplitter(
    MARKER,
    (chunk) => parts.push(chunk),
    (note) => parts.push(Buffer.from(`«${note}»`)),
  );
  for (const chunk of chunks) splitter.push(chunk);
  if (end) splitter.end();
  return Buffer.concat(parts).toString();
}

const nearMiss = fc.nat(MARKER.length - 1).map((length) => `${MARKER.slice(0, length)}`);
const output = fc
  .array(fc.oneof(nearMiss, fc.constantFrom("\0", "é", "\n", "x")))
  .map((parts) => parts.join(""));

test("output and notes come back in order, however they are cut", () => {
  const note = fc.string({ unit: "grapheme" });
  fc.assert(
    fc.property(fc.array(fc.tuple(output, note)), output, chunkSizes, (pairs, last, sizes) => {
      const wire = pairs.map(([text, said]) => `${text}${MARKER}${said}\0`).join("") + last;
      const expected = pairs.map(([text, said]) => `${text}«${said}»`).join("") + last;
      expect(split(cut(Buffer.from(wire), sizes))).toBe(expected);
    }),
    { numRuns: 500 },
  );
});

test("a jumble of markers is read the same way however it is cut", () => {
  const filler = fc.integer({ min: 8150, max: 8200 }).map((length) => "y".repeat(length));
  const jumble = fc.array(fc.oneof(output, filler, fc.constantFrom(MARKER, "\0")));
  fc.assert(
    fc.property(jumble, chunkSizes, (parts, sizes) => {
      const wire = Buffer.from(parts.join(""));
      expect(split(cut(wire, [...sizes, 500]))).toBe(split([wire]));
    }),
    { numRuns: 300 },
  );
});

test("ordinary output is never held back", () => {
  expect(split([Buffer.from("Password: ")], { end: false })).toBe("Password: ");
});

test("a marker with no end is output, and is not buffered for ever", () => {
  const endless = MARKER + "x".repeat(10_000);
  expect(split([Buffer.from(endless)], { end: false })).toBe(endless);
});
