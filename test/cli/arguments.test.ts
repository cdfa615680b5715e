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

test("`doctor` takes the flags that its probe of a cluster depends on", () => {
  const args = ["--accept-open-network", "--pull-secret=a", "--node-selector=b=c", "--network=full"];
  expect(parse("doctor", "--backend=kubernetes", ...args).problem).toBeUndefined();
});

test("with --json, even a mistyped flag ends in a result", async () => {
  expect((await cli(["run", "--jsno", "--json"])).events).toMatchObject([
    { type: "result", status: "invalid", exit_code: 2 },
  ]);
});
