import { join } from "node:path";
import { writeAtomically } from "../../runs/output-file.js";
import { readBatch } from "../store.js";
import { resultsOf } from "./results.js";
import { type Summary, summarise } from "./summary.js";

export type { Summary } from "./summary.js";

export async function writeOutputs(dir: string): Promise<Summary> {
  const batch = await readBatch(dir);
  const summary = await summarise(resultsOf([batch]));
  await writeAtomically(
    join(dir, "results.jsonl"),
    batch.attempts.map((a) => `${JSON.stringify(a)}\n`).join(""),
  );
  await writeAtomically(join(dir, "summary.json"), `${JSON.stringify(summary, null, 2)}\n`);
  return summary;
}
