import { EXIT_CODES } from "../agent/errors.js";
import { type Ending, ending, endingOf, resultOf } from "../agent/result.js";
import { parseOptions } from "../eval/options.js";
import type { Summary } from "../eval/outputs/index.js";
import { planBatch } from "../eval/plan.js";
import { loadBatchSettings } from "../eval/settings.js";
import { counted } from "../text/format.js";
import { plain } from "../text/safe.js";
import type { Context } from "./context.js";
import { BatchDisplay, closingLines, headline } from "./render/batch.js";

/** The `eval` command. */
export async function evaluateTasks({ operands, flags, output, signal }: Context): Promise<number> {
  const display = new BatchDisplay(output);
  const warn = (text: string): void => display.emit({ type: "notice", level: "warning", text });
  const options = parseOptions(operands[0], flags, process.env);
  const batchSettings = await loadBatchSettings(flags, process.env, warn);
  output.err.wait("Reading the tasks");
  const plan = await planBatch(options, batchSettings, signal);
  for (const text of plan.warnings) warn(text);

  if (flags["dry-run"]) {
    for (const { id, digest } of plan.tasks) output.report({ type: "task", id, digest }, plain(id));
    const summary = `${counted(plan.tasks.length, "task")} would run.`;
    output.err.print(summary);
    output.report(resultOf(ending("completed", summary)));
    return EXIT_CODES.completed;
  }

  const { runBatch } = await import("../eval/batch.js");
  const { summary, stopped } = await runBatch({ ...batchSettings, plan, options, signal, observer: display });
  const end = stopped === undefined ? endingFor(summary) : endingOf(stopped);
  output.err.rest();
  output.err.gap();
  output.report({ type: "summary", ...summary }, ...closingLines(summary, options.out, output.out.colours));
  if (end.status !== "completed") output.err.print(`${output.err.colours.yellow("!")} ${plain(end.summary)}`);
  if (end.status === "interrupted") output.err.print("  The same command goes on from here.");
  const { usage, cost_usd, turns } = summary;
  const duration_ms = Math.round(process.uptime() * 1000);
  // An error outranks a spent budget, so that exit code 4 always tells of one.
  const exit_code = end.status === "limit" && summary.errors > 0 ? EXIT_CODES.error : end.exit_code;
  const status = exit_code === EXIT_CODES.error ? "error" : end.status;
  output.report(
    resultOf(
      { ...end, status, exit_code },
      { usage, duration_ms, turns: turns?.total ?? 0, cost_usd: cost_usd?.total ?? null },
    ),
  );
  return exit_code;
}

function endingFor(summary: Summary): Ending {
  if (summary.errors === 0) return ending("completed", headline(summary));
  return ending(
    "error",
    `${counted(summary.errors, "attempt")} ended in an error. The same command tries them again.`,
  );
}
