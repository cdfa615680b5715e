import * as z from "zod";
import { RunError } from "../../agent/errors.js";
import { PARSER_NAMES, type ParserName } from "./parsers.js";
import { recipeFor } from "./projects.js";
import { buildScript, END, START } from "./script.js";

/** A table has no way to leave a cell out, so it holds null or nothing. */
function optional<Value>(schema: z.ZodType<Value>): z.ZodType<Value | undefined> {
  return z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional());
}

function fromJson(value: unknown): unknown {
  try {
    return typeof value === "string" ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

const text = z.string({ error: "must be text" }).regex(/\S/, "must not be empty");
const textOrNumber = z.preprocess((value) => (typeof value === "number" ? String(value) : value), text);
const NOT_A_LIST = { error: "must be a list of test names, or such a list as JSON" };
const testNames = z.preprocess(fromJson, z.array(z.string(NOT_A_LIST), NOT_A_LIST));

const recordSchema = z.object({
  instance_id: textOrNumber,
  repo: text,
  base_commit: text.regex(/^[\da-f]{7,64}$/i, "must be a commit's hash"),
  problem_statement: text,
  patch: optional(text),
  test_patch: optional(text),
  version: optional(textOrNumber),
  FAIL_TO_PASS: testNames.refine((names) => names.length > 0, "must name a test, or any patch would pass"),
  PASS_TO_PASS: testNames,
  image: optional(text),
  eval_script: optional(
    text.refine(
      (script) => script.includes(START) && script.includes(END),
      `must mark the tests' output with "${START}" and "${END}"`,
    ),
  ),
  log_parser: optional(z.enum(PARSER_NAMES, { error: `must be one of ${PARSER_NAMES.join(", ")}` })),
  eval_type: optional(z.literal("pass_and_fail", { error: "must be pass_and_fail" })),
});

/** What decides whether a log shows the issue resolved. */
export interface Expectation {
  parser: ParserName;
  failToPass: readonly string[];
  passToPass: readonly string[];
}

/** A record of any release of SWE-bench, with what the older ones leave out filled in. */
export interface Instance extends Expectation {
  id: string;
  repo: string;
  commit: string;
  issue: string;
  image: string;
  script: string;
  solution: string | undefined;
}

export function instanceOf(raw: unknown): Instance {
  const record = recordSchema.parse(raw);
  const { instance_id: id, repo, base_commit: commit, test_patch } = record;
  const recipe = recipeFor(repo, record.version);
  const lacks = (field: string): never => {
    const why = recipe ? "the record has no eval_script" : `${repo.slice(0, 80)} is not a known project`;
    throw new RunError("invalid", `${field} must be given, since ${why}.`);
  };
  return {
    id,
    repo,
    commit,
    issue: record.problem_statement,
    image: record.image ?? `swebench/sweb.eval.x86_64.${id.toLowerCase().replaceAll("__", "_1776_")}:latest`,
    script:
      record.eval_script ??
      buildScript(recipe ?? lacks("eval_script"), commit, test_patch ?? lacks("test_patch")),
    parser: record.log_parser ?? recipe?.parser ?? lacks("log_parser"),
    failToPass: record.FAIL_TO_PASS,
    passToPass: record.PASS_TO_PASS,
    solution: record.patch,
  };
}
