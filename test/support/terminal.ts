import { spawn } from "node:child_process";
import { once } from "node:events";
import { stripVTControlCharacters } from "node:util";
import { expect, onTestFinished } from "vitest";
import { quote } from "../../src/sandbox/quote.js";
import { builtCli } from "./cli.js";

/** Runs the built command in a real pseudo-terminal, through util-linux's `script`. */
export function inTerminal(args: string[], cwd: string, env: Record<string, string>) {
  const command = `stty cols 120 rows 40; exec ${[process.execPath, builtCli(), ...args].map(quote).join(" ")}`;
  const child = spawn("script", ["-qefc", command, "/dev/null"], {
    cwd,
    env: {
      ...process.env,
      CI: undefined,
      NO_COLOR: undefined,
      SHELL: "/bin/sh",
      TERM: "xterm-256color",
      ...env,
    },
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  let raw = "";
  let seen = 0;
  child.stdout.setEncoding("utf8").on("data", (text) => (raw += text));
  const text = () => stripVTControlCharacters(raw);
  return {
    raw: () => raw,
    text,
    type: (keys: string) => void child.stdin.write(keys),
    /** Waits for text that comes after what was last waited for. */
    async sees(wanted: string) {
      await expect.poll(() => text().slice(seen), { timeout: 60_000 }).toContain(wanted);
      seen = text().indexOf(wanted, seen) + wanted.length;
    },
    exit: once(child, "close").then(([code]) => code),
  };
}
