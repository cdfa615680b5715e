import { expect, test } from "vitest";
import { judge } from "../../src/eval/swebench/judge.js";

const START = "+ : '>>>>> Start Test Output'";
const END = "+ : '>>>>> End Test Output'";
const expected = { parser: "parse_log_sphinx", failToPass: ["new"], passToPass: ["old"] } as const;
const log = (lines, exit = 0) => [START, ...lines, END, `>>>>> Test Exit Code: ${exit}`].join("\n");

test.each([
  ["PASSED", "PASSED", true],
  ["XFAIL", "XFAIL", true],
  ["PASSED", "SKIPPED", true],
  ["SKIPPED", "PASSED", false],
  ["FAILED", "PASSED", false],
  ["ERROR", "PASSED", false],
  ["absent", "PASSED", false],
  ["ERROR:", "PASSED", false],
  ["PASSED", "FAILED", false],
  ["PASSED", "ERROR", false],
  ["PASSED", "absent", false],
])("FAIL_TO_PASS %s and PASS_TO_PASS %s: resolved is %s", (fresh, old, passed) => {
  expect(judge(log([`${fresh} new`, `${old} old`]), expected).passed).toBe(passed);
});

test("a failing test that the record does not list is of no account", () => {
  expect(judge(log(["PASSED new", "PASSED old", "FAILED other"], 1), expected).passed).toBe(true);
});

test("the grade counts the tests, and names up to 50 that failed", () => {
  const passToPass = Array.from({ length: 60 }, (_, index) => `t${index}`);
  expect(judge(log(["PASSED new", "PASSED t0", "FAILED t1"], 1), { ...expected, passToPass })).toEqual({
    passed: false,
    reason: "1 of 1 FAIL_TO_PASS and 1 of 60 PASS_TO_PASS tests passed.",
    exit_code: 1,
    details: {
      FAIL_TO_PASS: { total: 1, passed: 1, failed: [] },
      PASS_TO_PASS: { total: 60, passed: 1, failed: passToPass.slice(1, 51) },
    },
  });
});

test("what lies outside the markers counts only if nothing lies within", () => {
  expect(judge(`PASSED new\n${log(["PASSED old"])}\nPASSED new`, expected).passed).toBe(false);
  expect(judge(`${log([])}\nPASSED new\nPASSED old`, expected).passed).toBe(true);
});

test.each([
  [`${START}\nPASSED new\nPASSED old`, "The tests did not run to their end."],
  [log(["ImportError"], 4), "No test reported a result."],
  [log(["PASSED new", "PASSED old"], 1), "The tests exited with 1, yet their log shows no failure."],
  [
    `>>>>> Reset Failed\n${log(["PASSED new", "PASSED old"])}`,
    'The evaluation script reported "Reset Failed".',
  ],
])("a log that cannot be believed has failed: %#", (text, reason) => {
  expect(judge(text, expected)).toMatchObject({ passed: false, reason });
});

test.each([
  ["t[a", ["PASSED t[a b]", "XFAIL t[a c]"], true],
  ["t[a", ["PASSED t[a b]", "FAILED t[a c]"], false],
  ["t[a", ["PASSED t[b]"], false],
  ["t", ["PASSED t[a]"], false],
])("the name %s, against %j, passes: %s", (name, lines, passed) => {
  expect(judge(log(lines), { ...expected, failToPass: [name], passToPass: [] }).passed).toBe(passed);
});
