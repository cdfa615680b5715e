import { applyPatch } from "diff";
import fc from "fast-check";
import { expect, test } from "vitest";
import { hunks } from "../../src/tools/hunks.js";

test("a change is shown with two lines around it, under the file's own numbers", () => {
  const file = Array.from({ length: 20 }, (_, n) => `line ${n + 1}\n`).join("");
  expect(hunks(file, file.replace("line 10", "line ten"))).toBe(
    "@@ -8,5 +8,5 @@\n line 8\n line 9\n-line 10\n+line ten\n line 11\n line 12",
  );
  expect(hunks(file, file)).toBeUndefined();
});

test("the hunks turn the old text into the new", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "\n", "a\n", "\n\n") });
  const property = fc.property(text, text, text, text, (head, from, to, tail) => {
    const [before, after] = [head + from + tail, head + to + tail];
    fc.pre(from !== to && before !== "");
    expect(applyPatch(before, `--- a\n+++ b\n${hunks(before, after)}\n`)).toBe(after);
  });
  fc.assert(property, { numRuns: 1000 });
});
