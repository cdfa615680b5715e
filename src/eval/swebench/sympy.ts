import { trimmed, wordsOf } from "./lines.js";
import type { Report } from "./pytest.js";

const RESULTS = [
  [" ok", "PASSED"],
  [" F", "FAILED"],
  [" E", "ERROR"],
] as const;

/** `bin/test --verbose` prints "test_name ok", and heads each traceback "___ file.py:test_name ___". */
export function* sympy(lines: readonly string[]): Generator<Report> {
  for (const line of lines) {
    const inner = line.slice(line.indexOf(" ") + 1, Math.max(0, line.lastIndexOf(" ")));
    if (inner.includes(".py:")) yield [inner, "FAILED"];
  }
  for (const line of lines.map(trimmed)) {
    const status = line.startsWith("test_") && RESULTS.find(([end]) => line.endsWith(end))?.[1];
    if (status) yield [wordsOf(line)[0] ?? "", status];
  }
}
