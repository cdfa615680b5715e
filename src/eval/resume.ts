import { existsSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { messageOf, RunError } from "../agent/errors.js";
import { type Lock, takeLock } from "../runs/lock.js";
import { writeAtomically } from "../runs/output-file.js";
import { DISCARDED, unrecordedCost } from "./costs.js";
import { type AttemptPaths, attemptPaths, MANIFEST_FILE } from "./layout.js";
import { differences } from "./manifest.js";
import type { Manifest } from "./records.js";
import { readBatch, readManifest } from "./store.js";

const OURS = ["attempts", "results.jsonl", "summary.json", "report.html", "junit.xml", "predictions.jsonl"];

export interface Slot {
  id: string;
  attempt: number;
}

/** What a folder holds already, and what is left to do. */
export interface Standing {
  passed: number;
  failed: number;
  /** In US dollars, on every try so far. */
  spent: number;
  /** Missing or errored, in the list's order. */
  todo: Slot[];
  warnings: string[];
}

export async function lockFolder(dir: string): Promise<Lock> {
  const path = join(dir, ".lock");
  const lock = await mkdir(dir, { recursive: true })
    .then(() => takeLock(path))
    .catch((cause: unknown) => {
      throw new RunError(
        "invalid",
        `Cannot write to ${dir}: ${messageOf(cause)}. Give --out another folder.`,
      );
    });
  if ("pid" in lock) {
    throw new RunError(
      "invalid",
      `Process ${lock.pid} is running a batch in ${dir}. Wait for it, or give --out another folder.`,
    );
  }
  return lock;
}

/** Starts a batch in a locked folder, or goes on with the one that is there if it is the same. */
export async function openFolder(dir: string, wanted: Manifest): Promise<Standing> {
  const warnings: string[] = [];
  let manifest = wanted;
  if (await readManifest(dir)) {
    const { manifest: before, attempts } = await readBatch(dir);
    const graded = new Set(attempts.filter(({ verdict }) => verdict !== "error").map(({ id }) => id));
    if (graded.size > 0) {
      refuseChanges(dir, differences(before, wanted, graded));
      manifest = { ...before, tasks: wanted.tasks, selection: wanted.selection };
      const release = before.versions["sandbox-agent"];
      if (release !== wanted.versions["sandbox-agent"])
        warnings.push(`This batch was begun by release ${release}.`);
    }
  } else {
    const taken = OURS.find((name) => existsSync(join(dir, name)));
    if (taken) {
      throw new RunError(
        "invalid",
        `${dir} holds no batch, and its ${taken} would be overwritten. Give --out another folder.`,
      );
    }
  }
  await writeAtomically(join(dir, MANIFEST_FILE), `${JSON.stringify(manifest, null, 2)}\n`);
  return { ...(await standingOf(dir)), warnings };
}

function refuseChanges(dir: string, changes: readonly string[]): void {
  if (changes.length === 0) return;
  const lines = [
    `${dir} holds results that this command would not match:`,
    ...changes.map((change) => `  ${change}`),
  ];
  throw new RunError(
    "invalid",
    [...lines, "Run it as before to go on, or give --out another folder."].join("\n"),
  );
}

async function standingOf(dir: string): Promise<Omit<Standing, "warnings">> {
  const { manifest, attempts, missing } = await readBatch(dir);
  const standing = { passed: 0, failed: 0, spent: 0, todo: missing };
  for (const { id, attempt } of missing)
    standing.spent += await unrecordedCost(attemptPaths(dir, id, attempt));
  for (const { id, attempt, verdict, cost_usd, discarded_cost_usd } of attempts) {
    standing.spent += (cost_usd ?? 0) + discarded_cost_usd;
    if (verdict === "error") standing.todo.push({ id, attempt });
    else standing[verdict] += 1;
  }
  const order = new Map(manifest.tasks.map(({ id }, at) => [id, at]));
  standing.todo.sort((a, b) => (order.get(a.id) ?? 0) - (order.get(b.id) ?? 0) || a.attempt - b.attempt);
  return standing;
}

/** Empties an attempt's folder for a new try, keeping the journals of earlier ones. Gives what those cost. */
export async function clearAttempt(paths: AttemptPaths): Promise<number> {
  if ((await mkdir(paths.dir, { recursive: true })) !== undefined) return 0;
  await rm(paths.record, { force: true });
  const names = await readdir(paths.dir);
  const tries = names.filter((name) => DISCARDED.test(name)).length;
  for (const name of names.filter((name) => !DISCARDED.test(name))) {
    const path = join(paths.dir, name);
    if (name === basename(paths.journal)) await rename(path, join(paths.dir, `discarded-${tries + 1}.jsonl`));
    else await rm(path, { recursive: true, force: true });
  }
  return unrecordedCost(paths);
}
