import { spawnSync } from "node:child_process";
import { beforeAll, describe, expect, test } from "vitest";
import { install } from "../../scripts/engine/system.js";
import { cli } from "../support/cli.js";
import { folder } from "../support/folders.js";

/** How to start each shell without its user's set-up, and to ask it what follows the words typed. */
const SHELLS = {
  bash: {
    flags: ["--norc"],
    ask: (typed: string) =>
      `COMP_WORDS=(sandbox-agent ${typed}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _sandbox_agent; echo "\${COMPREPLY[@]}"`,
  },
  zsh: {
    flags: ["-f"],
    // Outside the line editor, stand-ins show the words that the registered completer offers.
    ask: (typed: string) =>
      `compadd() { print -l -- \${(M)matches:#$words[-1]*} }; compset() { false }; _default() { }
words=(sandbox-agent ${typed}); CURRENT=$#words; eval $_comps[sandbox-agent]; true`,
  },
  fish: { flags: ["--no-config"], ask: (typed: string) => `complete -C 'sandbox-agent ${typed}'` },
};

beforeAll(() => install({ zsh: "zsh", fish: "fish" }));

describe.each(Object.entries(SHELLS))("%s", (shell, { flags, ask }) => {
  test.each([
    ["re", ["report", "resume"]],
    ["run --max", ["--max-cost", "--max-turns"]],
    ["image b", ["build"]],
    ["image build bu", []],
    ["eval --out run --task-f", []],
    ["run --repo nowhere", []],
  ])("completes %j", async (typed, words) => {
    const script = (await cli(["completion", shell])).stdout;
    const { stdout, stderr } = spawnSync(shell, [...flags, "-c", script + ask(typed)], {
      cwd: folder(),
      env: { PATH: process.env.PATH, HOME: folder() },
      encoding: "utf8",
    });
    expect([stderr, [...new Set(stdout.match(/\S+/g))].sort()]).toEqual(["", words]);
  });
});
