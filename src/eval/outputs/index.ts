import { mkdir } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import { messageOf, RunError } from "../../agent/errors.js";
import { readExcerpt } from "../../report/excerpt.js";
import { REPORT_FILE } from "../../report/write.js";
import { writeAtomically } from "../../runs/output-file.js";
import { batchPage } from "./batch-page.js";
import { junit } from "./junit.js";
import { openFolder, type Results, resultsOf, slotsOf } from "./results.js";
import { type Summary, summarise } from "./summary.js";
import { trajectoryOf } from "./trajectory.js";

export type { Summary } from "./summary.js";

/** Writes all that derives from a batch's attempts, however few have run. */
export async function writeOutputs(dir: string): Promise<Summary> {
  const results = resultsOf([await openFolder(dir)]);
  for await (const { record, paths } of slotsOf(results)) {
    if (!record) continue;
    const trajectory = await trajectoryOf(results.manifest, record, paths.journal);
    await write(paths.dir, "trajectory.json", json(trajectory));
  }
  return writeTotals(results, dir);
}

/** The files that speak of a whole batch. `dir` need not be where its attempts are. */
export async function writeTotals(results: Results, dir: string): Promise<Summary> {
  const summary = await summarise(results);
  await write(dir, "results.jsonl", resultLines(results, dir));
  await write(dir, "summary.json", json(summary));
  await write(dir, "junit.xml", junit(results, summary));
  // SWE-bench takes one prediction for each instance, so each round of attempts has its own file.
  for (let round = 1; summary.format === "swebench" && round <= summary.attempts_per_task; round++) {
    await write(dir, `predictions${round === 1 ? "" : `-${round}`}.jsonl`, predictionLines(results, round));
  }
  await write(dir, REPORT_FILE, batchPage(results, summary));
  return summary;
}

async function* resultLines(results: Results, dir: string): AsyncGenerator<string> {
  for await (const { record, paths } of slotsOf(results)) {
    if (record)
      yield `${JSON.stringify({ ...record, dir: relative(dir, paths.dir).replaceAll(sep, "/") })}\n`;
  }
}

/** An attempt with no patch gets an empty one, so that it counts against the total there too. */
async function* predictionLines(results: Results, round: number): AsyncGenerator<string> {
  for await (const { id, record, paths } of slotsOf(results, round)) {
    const model_patch = (record && (await readExcerpt(paths.patch, Infinity))) ?? "";
    yield `${JSON.stringify({ instance_id: id, model_name_or_path: results.manifest.model, model_patch })}\n`;
  }
}

function json(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

async function write(dir: string, name: string, content: string | AsyncIterable<string>): Promise<void> {
  const path = join(dir, name);
  try {
    await mkdir(dir, { recursive: true });
    await writeAtomically(path, content);
  } catch (cause) {
    if (cause instanceof RunError) throw cause;
    const next = "The attempts are kept: put this right, then run the command again.";
    throw new RunError("error", `Cannot write ${path}: ${messageOf(cause)}. ${next}`, { cause });
  }
}
