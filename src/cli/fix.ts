import { messageOf } from "../agent/errors.js";
import type { RunEvent, RunResult } from "../agent/events.js";
import { endingOf, resultOf } from "../agent/result.js";
import { parseValue } from "../config/settings.js";
import { text } from "../config/values.js";
import { parseFixOptions } from "../fix/options.js";
import { fixSummary } from "../report/markdown.js";
import { outputFile } from "../runs/output-file.js";
import { jsonLine } from "../text/safe.js";
import { fixCheck } from "../workflows/fix.js";
import type { Context } from "./context.js";

type Write = (content: string) => Promise<void>;

/** A job reads the summary and the result whatever happened, so they are written for bad input too. */
export async function runFix(context: Context): Promise<number> {
  const { flags, operands, output, repo, signal } = context;
  const fileFor = async (name: string): Promise<Write | undefined> =>
    flags[name] === undefined
      ? undefined
      : outputFile(parseValue(text("a path"), flags[name], `--${name}`), `--${name}`);
  let writeResult: Write | undefined;
  let writeSummary: Write | undefined;
  let result: RunResult;
  let diff = "";
  try {
    writeResult = await fileFor("result");
    writeSummary = await fileFor("summary");
    const options = parseFixOptions(flags, operands[0]);
    const settings = await context.settings();
    // The result waits until the files are written, since failing to write one changes it.
    const onEvent = (event: RunEvent): void => (event.type === "result" ? undefined : output.emit(event));
    ({ result, diff } = await fixCheck({ settings, repo, signal, onEvent }, options));
  } catch (error) {
    result = resultOf(endingOf(error));
  }

  const failed = (error: unknown): void => {
    if (result.status === "completed") result = { ...result, ...endingOf(error) };
    else result = { ...result, notes: [...result.notes, messageOf(error)] };
  };
  await writeSummary?.(fixSummary(result, diff)).catch(failed);
  await writeResult?.(jsonLine(result)).catch(failed);
  output.emit(result);
  return result.exit_code;
}
