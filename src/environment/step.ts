import { RunError } from "../agent/errors.js";
import { Redactor } from "../agent/redactor.js";
import type { Shell } from "../sandbox/shell.js";
import { Output } from "../tools/output.js";
import type { EnvironmentOptions } from "./options.js";

/** The run's own time limit comes first. This one is for a run that has set it very high. */
const STEP_HOURS = 6;
const LINES_SHOWN = 40;
const LONGEST_LINE = 500;

export interface Step extends Pick<EnvironmentOptions, "signal" | "emit" | "settings" | "env"> {
  /** What the progress shows. */
  title: string;
  /** The subject of the failure's sentence, and what to do about it. */
  name: string;
  advice: string;
}

/** Runs a command of the set-up, showing its output as it comes. A failure ends the run with the last of it. */
export async function runStep(shell: Shell, command: string, step: Step): Promise<void> {
  const { title, signal, emit } = step;
  emit({ type: "progress", step: title });
  // Before any line is cut, since half a secret would not be recognised later.
  const names = step.settings.secret.map((given) => given.split("=", 1)[0]);
  const secrets = Object.fromEntries(Object.entries(step.env).filter(([name]) => names.includes(name)));
  let rest = "";
  const output = new Output(new Redactor(secrets), (text) => {
    const lines = (rest + text).split(/[\r\n]/);
    rest = (lines.pop() ?? "").slice(0, LONGEST_LINE);
    for (const line of lines.filter((each) => each.trim())) {
      emit({ type: "progress", step: title, detail: line.slice(0, LONGEST_LINE) });
    }
  });
  const { exitCode, timedOut } = await shell.run(command, {
    signal,
    timeoutMs: STEP_HOURS * 3_600_000,
    onOutput: (chunk) => output.push(chunk),
  });
  if (exitCode === 0 && !timedOut) return;
  const last = output.end().split("\n").filter(Boolean).slice(-LINES_SHOWN);
  const how = timedOut ? `took over ${STEP_HOURS} hours` : `failed with exit code ${exitCode}`;
  const shown = last.map((line) => `  ${line.slice(0, LONGEST_LINE)}`);
  throw new RunError("error", [`${step.name} ${how}.`, ...shown, step.advice].join("\n"));
}
