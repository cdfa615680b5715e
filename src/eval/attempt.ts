import { writeFile } from "node:fs/promises";
import { clip } from "../agent/clip.js";
import { messageOf } from "../agent/errors.js";
import { isTransient, type RunEvent } from "../agent/events.js";
import type { Redactor } from "../agent/redactor.js";
import { endingOf, resultOf } from "../agent/result.js";
import { Journal } from "../runs/journal.js";
import { writeAtomically } from "../runs/output-file.js";
import { MAX_CHECK_LOG } from "./check-log.js";
import type { AttemptPaths } from "./layout.js";
import { type Attempt, BATCH_VERSION } from "./records.js";
import { clearAttempt } from "./resume.js";
import type { Supply } from "./supplies.js";
import { Trial, type TrialPlan } from "./trial.js";

const MAX_SUMMARY = 20_000;

export interface AttemptPlan extends Omit<TrialPlan, "supply"> {
  attempt: number;
  paths: AttemptPaths;
  supply(): Promise<Supply>;
}

/**
 * Makes an attempt and writes its files, the record last. One that was stopped from outside gets no record.
 * It rejects only if the batch's folder cannot be written.
 */
export async function makeAttempt(plan: AttemptPlan): Promise<Attempt | undefined> {
  const { task, attempt, paths, redactor, signal } = plan;
  const discarded_cost_usd = await clearAttempt(paths);
  const [started_at, began] = [new Date().toISOString(), performance.now()];
  let image: Attempt["image"] = null;
  let journal: Journal | undefined;
  function emit(event: RunEvent): void {
    if (event.type === "sandbox_ready") image = { name: event.image, id: event.image_id };
    if (event.type === "run_started") journal = new Journal(paths.journal);
    if (!isTransient(event)) journal?.append(event);
    plan.emit(event);
  }

  let supply: Supply | undefined;
  let trial: Trial | undefined;
  const run = async (): ReturnType<Trial["run"]> => {
    supply = await plan.supply();
    trial = new Trial({ ...plan, supply, emit });
    return trial.run();
  };
  const result = await run().catch((error: unknown) => resultOf(endingOf(error), { cost_usd: 0 }));
  const { grade, failure, patch, output, changes = [] } = trial ?? {};
  try {
    journal?.append({ ...result, changed_files: redacted(changes, redactor) });
  } finally {
    journal?.close();
  }
  if (!grade && (signal.aborted || result.status === "interrupted")) return undefined;

  if (patch) await writeFile(paths.patch, redactedBytes(patch, redactor));
  if (output !== undefined) await writeFile(paths.checkOutput, clip(redactor.text(output), MAX_CHECK_LOG));
  const record: Attempt = {
    version: BATCH_VERSION,
    id: task.id,
    attempt,
    verdict: grade ? (grade.passed ? "passed" : "failed") : "error",
    reason: redactor.text(grade?.reason ?? (failure === undefined ? result.summary : messageOf(failure))),
    status: result.status,
    summary: clip(redactor.text(result.summary), MAX_SUMMARY),
    check: grade ? redacted(grade, redactor) : null,
    run_id: result.run_id,
    started_at,
    duration_ms: Math.round(performance.now() - began),
    turns: result.turns,
    usage: result.usage,
    cost_usd: result.turns === 0 ? (result.cost_usd ?? 0) : result.cost_usd,
    discarded_cost_usd,
    image,
    commit: supply?.commit ?? null,
    notes: result.notes,
    changed_files: redacted(changes, redactor),
  };
  await writeAtomically(paths.record, `${JSON.stringify(record, null, 2)}\n`);
  return record;
}

function redacted<Value>(value: Value, redactor: Redactor): Value {
  return JSON.parse(JSON.stringify(value), (_key, item: unknown) =>
    typeof item === "string" ? redactor.text(item) : item,
  );
}

/** Byte for byte, unless it holds a secret. */
function redactedBytes(bytes: Buffer, redactor: Redactor): Buffer | string {
  const text = bytes.toString();
  const safe = redactor.text(text);
  return safe === text ? bytes : safe;
}
