import fc from "fast-check";
import { expect, test } from "vitest";
import { nearestText } from "../../src/tools/nearest.js";
import { replaceText } from "../../src/tools/replace.js";

const replace = (file, oldText, newText, all = false) =>
  replaceText(Buffer.from(file), { oldText, newText, all });
const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 12 });
const word = textOf("a", "b", " ", "\t", "$&", "$$", "\\", "é", "😀");
const prose = textOf("a", "b", "\n", "$&", "é", "😀");
const ending = fc.constantFrom("\n", "\r\n");
const lines = fc.array(fc.tuple(word, ending), { maxLength: 6 });
const joined = (some) => some.flat().join("");
const runs = { numRuns: 500 };

test("no byte outside the match changes, whatever the bytes are", () => {
  const junk = fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes));
  const property = fc.property(junk, junk, textOf("x", "$&", "\\", "\t"), (head, tail, newText) => {
    const { edited } = replace(Buffer.concat([head, Buffer.from("<<old>>"), tail]), "<<old>>", newText);
    expect(edited).toEqual(Buffer.concat([head, Buffer.from(newText), tail]));
  });
  fc.assert(property, runs);
});

test("replacing all agrees with split and join, in a file with either ending", () => {
  const property = fc.property(prose, prose, prose, prose, ending, (head, oldText, tail, newText, eol) => {
    const file = `${head}${oldText}${tail}${oldText}\n`;
    fc.pre(oldText !== "" && oldText !== newText);
    const { edited, lines } = replace(file.replaceAll("\n", eol), oldText, newText, true);
    const parts = file.split(oldText);
    expect(edited.toString()).toBe(parts.join(newText).replaceAll("\n", eol));
    expect(lines).toHaveLength(parts.length - 1);
  });
  fc.assert(property, runs);
});

test("one match is replaced, and none or several, overlapping or not, are refused", () => {
  const property = fc.property(textOf("a", "b", "\n"), textOf("a", "b"), (file, oldText) => {
    fc.pre(oldText !== "");
    const starts = file.split("").flatMap((_, at) => (file.startsWith(oldText, at) ? [at] : []));
    const lines = starts.map((at) => file.slice(0, at).split("\n").length);
    let outcome: string;
    try {
      outcome = replace(file, oldText, "X").edited.toString();
    } catch (error: any) {
      outcome = error.message.split(".")[0];
    }
    const refusal =
      starts.length === 0 ? "old_text was not found" : `old_text matches at lines ${lines.join(", ")}`;
    expect(outcome).toBe(starts.length === 1 ? file.replace(oldText, "X") : refusal);
  });
  fc.assert(property, runs);
});

test("among mixed endings, a new line takes the ending above it and every other line keeps its own", () => {
  const property = fc.property(lines, lines, lines, fc.nat(), (head, middle, tail, place) => {
    const matched = [
      ["first", "\r\n"],
      ...middle.map(([text, eol], n) => [`${n}${text}`, eol]),
      ["last", "\n"],
    ];
    const at = 1 + (place % matched.length);
    const wanted = matched.toSpliced(at, 0, ["NEW", matched[at - 1][1]]);
    const bare = (some) => some.map(([text]) => `${text}\n`).join("");
    const { edited } = replace(joined([...head, ...matched, ...tail]), bare(matched), bare(wanted));
    expect(edited.toString()).toBe(joined([...head, ...wanted, ...tail]));
  });
  fc.assert(property, runs);
});

test("an edit and its reverse give back the file", () => {
  const property = fc.property(prose, prose, prose, prose, ending, (head, a, b, tail, eol) => {
    fc.pre(a !== b);
    const file = `\n${head}<${a}>${tail}`.replaceAll("\n", eol);
    const there = replace(file, `<${a}>`, `<${b}>`).edited;
    expect(replace(there, `<${b}>`, `<${a}>`).edited.toString()).toBe(file);
  });
  fc.assert(property, runs);
});

test("a carriage return in old_text is meant, so endings can be changed", () => {
  expect(replace("a\r\nb\r\n", "\r\n", "\n", true).edited.toString()).toBe("a\nb\n");
});

test.each([
  ["an edit that changes nothing", "a", "a", "a", "are the same"],
  ["a character that Latin-1 lacks", Buffer.from("caf\xe9", "latin1"), "caf", "€", "Latin-1"],
  ["a result that would be huge", "a".repeat(1000), "a", "b".repeat(40_000), "over 32 MiB"],
])("%s is refused", (_, file, oldText, newText, reason) => {
  expect(() => replace(file, oldText, newText, true)).toThrow(reason);
});

test("the nearest text is found despite a changed word, and unrelated text has none", () => {
  const file = "import os\n\ndef total(items, tax):\n    return sum(items)\n";
  expect(nearestText(file, "def total(things, tax):")).toBe("3\tdef total(items, tax):");
  expect(nearestText(file, "zzzz qqqq")).toBeUndefined();
});

test("the nearest text is always lines of the file, under their own numbers", () => {
  const property = fc.property(lines, prose, (some, wanted) => {
    const file = joined(some);
    const shown = nearestText(file, wanted + (some[0]?.[0] ?? ""))?.split("\n") ?? [];
    const all = file.split(/\r?\n/).map((line, index) => `${index + 1}\t${line}`);
    expect(all).toEqual(expect.arrayContaining(shown));
  });
  fc.assert(property, runs);
});
