import { FLAG_KEYS } from "../../config/options.js";
import { FIX_DEFAULTS } from "../../fix/defaults.js";
import { type Command, REPO_FLAG, settingFlags } from "../command.js";

const OWN_FLAGS: Command["flags"] = {
  check: { type: "text", help: "The command that must pass (required)" },
  attempts: { type: "number", help: "Most patches to verify, all under one budget" },
  "check-timeout": { type: "text", help: "Time for one run of the check" },
  "check-runs": { type: "number", help: "How many runs must fail before the fix, and pass after it" },
  tests: { type: "list", help: "A .gitignore pattern for tests, in place of the conventional ones" },
  "allow-test-edits": { type: "switch", help: "Keep changes to existing tests" },
  commit: { type: "switch", help: "Commit the verified patch on HEAD" },
  branch: { type: "text", help: "Commit it on this new branch instead, and leave HEAD alone" },
  summary: { type: "text", help: "Write a Markdown summary to this file" },
  result: { type: "text", help: "Write the JSON result to this file" },
};

export const fix: Command = {
  name: "fix",
  summary: "Make a failing command pass, and prove it in a fresh container",
  operands: { hint: "Anything that the agent should know, in quotes" },
  flags: {
    ...Object.fromEntries(
      Object.entries(OWN_FLAGS).map(([name, flag]) => [
        name,
        { ...flag, group: "Fix", default: FIX_DEFAULTS[name as keyof typeof FIX_DEFAULTS] },
      ]),
    ),
    ...settingFlags(FLAG_KEYS),
    ...REPO_FLAG,
  },
  examples: [
    ['--check "npm test"', "Fix this folder's tests"],
    [
      '--check "pytest -x" "It broke with the upgrade to Django 5" --branch fix-tests',
      "With a hint, onto a branch",
    ],
    ['--setup "npm ci" --check "npm test" --patch fix.patch --summary fix.md --result fix.json', "For CI"],
  ],
  action: async (context) => (await import("../fix.js")).runFix(context),
};
