import { z } from "zod";
import type { ShellResult } from "../sandbox/shell.js";
import { Output } from "./output.js";
import { builtinTool } from "./tool.js";

const MAX_COMMAND = 1024 * 1024;
const MAX_SECONDS = 24 * 60 * 60;

export const bashTool = builtinTool({
  name: "bash",
  description:
    "Runs a shell command and returns its stdout and stderr, merged. The working directory and exported variables " +
    "persist between calls. There is no stdin or terminal. Long output keeps its start and end.",
  schema: z.strictObject({
    command: z.string().min(1).max(MAX_COMMAND),
    cwd: z.string().optional().describe("A folder for this call only, relative to the project's root"),
    timeout_s: z.number().positive().max(MAX_SECONDS).optional().describe("Seconds before it is killed"),
  }),
  async run({ command, cwd, timeout_s }, { shell, redactor, commandTimeout, emit, signal, onOutput }) {
    const seconds = timeout_s ?? commandTimeout;
    const before = shell.cwd;
    const output = new Output(redactor, onOutput);
    const result = await shell.run(command, {
      cwd,
      signal,
      timeoutMs: seconds * 1000,
      onOutput: (chunk) => output.push(chunk),
    });
    const text = output.end();
    const notes = explain(result, text, seconds);
    if (shell.cwd !== before) {
      emit({ type: "directory_changed", cwd: shell.cwd });
      notes.push(`The working directory is now ${shell.cwd}`);
    }
    return {
      text: [text.replace(/\n$/, ""), ...notes.map((note) => `[${note}]`)].filter(Boolean).join("\n"),
      isError: result.timedOut || result.exitCode !== 0,
    };
  },
});

function explain({ exitCode, timedOut, lostCwd }: ShellResult, output: string, seconds: number): string[] {
  const notes: string[] = [];
  if (lostCwd) notes.push(`${lostCwd} no longer exists, so the command ran in the project's root`);
  if (timedOut) {
    notes.push(`The command timed out after ${seconds} s and was killed. If it needs longer, set timeout_s`);
  } else if (exitCode === 137) {
    notes.push("Exit code 137: killed, by a signal of its own or for going over the sandbox's memory limit");
  } else if (exitCode !== 0) {
    notes.push(`Exit code ${exitCode}`);
  }
  if (/\b(can'?t|cannot) fork\b|: fork: (retry|Resource)/i.test(output)) {
    notes.push("The sandbox's process limit was reached");
  }
  return notes;
}
