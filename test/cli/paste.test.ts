import fc from "fast-check";
import { expect, test } from "vitest";
import { BREAK, PasteDecoder } from "../../src/cli/paste.js";

test("a marked paste is one line of text, wherever its chunks are cut", () => {
  const lines = fc.array(fc.stringMatching(/^[a-z\t[~20]{1,6}$/), { minLength: 1 });
  fc.assert(
    fc.property(
      lines,
      fc.constantFrom("\r", "\n", "\r\n"),
      fc.integer({ min: 1, max: 20 }),
      (pasted, ending, size) => {
        const sent = `a\x1b[200~${pasted.join(ending)}\x1b[201~b\r`;
        const decoder = new PasteDecoder();
        let keys = "";
        for (let at = 0; at < sent.length; at += size) keys += decoder.push(sent.slice(at, at + size));
        expect(keys).toBe(`a${pasted.join(BREAK)}b\r`);
      },
    ),
    { numRuns: 500 },
  );
});

test("pasted control characters are not keys, and an unmarked paste keeps its lines", () => {
  expect(new PasteDecoder().push("\x1b[200~a\x03\x04b\x1b[201~")).toBe("ab");
  expect(new PasteDecoder().push("one\rtwo\r")).toBe(`one${BREAK}two\r`);
});
