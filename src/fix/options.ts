import * as z from "zod";
import { RunError } from "../agent/errors.js";
import { parseValue } from "../config/settings.js";
import { count, duration, list, text } from "../config/values.js";
import { FIX_DEFAULTS } from "./defaults.js";
import { CONVENTIONAL_TESTS } from "./patterns.js";

const MAX_HINT = 100_000;

export interface FixOptions {
  check: string;
  hint: string | undefined;
  attempts: number;
  /** In seconds. */
  checkTimeout: number;
  /** How many runs on the same files must agree. */
  checkRuns: number;
  tests: readonly string[];
  allowTestEdits: boolean;
  commit: boolean;
  branch: string | undefined;
}

/** `flags` holds those that were given, by name. */
export function parseFixOptions(flags: Record<string, unknown>, hint: string | undefined): FixOptions {
  const given: Record<string, unknown> = { ...FIX_DEFAULTS, tests: CONVENTIONAL_TESTS, ...flags };
  const flag = <Value>(name: string, schema: z.ZodType<Value>): Value =>
    parseValue(schema, given[name], `--${name}`);
  const whole = (max: number): z.ZodType<number> =>
    z.preprocess((value) => (/^\s*\d+\s*$/.test(String(value)) ? Number(value) : value), count(1, max));
  if (given.check === undefined) {
    throw new RunError(
      "invalid",
      'There is no check. Name one, as in: sandbox-agent fix --check "npm test".',
    );
  }
  if (hint !== undefined && hint.length > MAX_HINT) {
    throw new RunError("invalid", `The hint must be at most ${MAX_HINT} characters.`);
  }
  const pattern = text("a .gitignore pattern, without braces or a leading ! or #").regex(/^[^!#{][^{\n]*$/);
  return {
    check: flag("check", text("a command")),
    hint: hint?.trim() || undefined,
    attempts: flag("attempts", whole(100)),
    checkTimeout: flag("check-timeout", duration()),
    checkRuns: flag("check-runs", whole(100)),
    tests: flag("tests", list(pattern)).map((each) => each.replace(/^\.\//, "/")),
    allowTestEdits: given["allow-test-edits"] === true,
    commit: given.commit === true,
    branch: flag("branch", text("a branch's name").optional()),
  };
}
