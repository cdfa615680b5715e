import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseArguments } from "../../src/cli/arguments.js";
import { COMMANDS } from "../../src/cli/commands/index.js";
import { cli } from "../support/cli.js";

const parse = (...args: string[]): any => parseArguments(args, COMMANDS);

test("a task and a flag's value arrive exactly as typed", () => {
  const text = fc.oneof(
    fc.string({ minLength: 1 }),
    fc.constantFrom("007", "1e3", "true", "help", "- a list", "'quoted'", "-5"),
  );
  fc.assert(
    fc.property(text, text, (task, value) => {
      expect(parse("run", `--setup=${value}`, "--", task)).toMatchObject({
        operands: [task],
        flags: { setup: value },
      });
    }),
  );
});

test.each([
  [["rnu"], /no command "rnu".*Did you mean.*run/],
  [["run", "fix", "the", "test"], /Put the task in quotes/],
  [["run", "Go", "--model"], /--model needs a value/],
  [["run", "Go", "--copy=no"], /--copy takes no value/],
])("%j is refused", (args, problem) => {
  expect(parse(...args).problem).toMatch(problem);
});

test.each(COMMANDS.map((command) => [command.name, command] as const))(
  "the help of %s has examples that parse",
  (name, { examples }) => {
    expect(parse(...name.split(" "), "--help").text).toContain(`Examples:\n  # ${examples[0][1]}`);
    for (const [args] of examples) {
      const words = execFileSync("sh", ["-fc", `printf '%s\\n' ${name} ${args.replace(/(^| )[>|].*/, "")}`], {
        encoding: "utf8",
      });
      expect(parse(...words.trimEnd().split("\n"))).toMatchObject({ command: { name } });
    }
  },
);

test("with --json, even a mistyped flag ends in a result", async () => {
  expect((await cli(["run", "--jsno", "--json"])).events).toMatchObject([
    { type: "result", status: "invalid", exit_code: 2 },
  ]);
});

test.each([
  ["re", ["resume", "report"]],
  ["run --max", ["--max-turns", "--max-cost"]],
  ["image b", ["build"]],
  ["run --repo .", []],
])("bash completes %j", async (typed, words) => {
  const { stdout } = await cli(["completion", "bash"]);
  const ask = `COMP_WORDS=(sandbox-agent ${typed}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _sandbox_agent; echo "\${COMPREPLY[@]}"`;
  expect(execFileSync("bash", ["-c", stdout + ask], { encoding: "utf8" }).trim()).toBe(words.join(" "));
});
