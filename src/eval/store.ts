import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { z } from "zod";
import { messageOf, RunError } from "../agent/errors.js";
import { attemptPaths, MANIFEST_FILE } from "./layout.js";
import { type Attempt, attemptSchema, BATCH_VERSION, type Manifest, manifestSchema } from "./records.js";

export interface Batch {
  dir: string;
  manifest: Manifest;
  /** In the list's order, then by number. */
  attempts: Attempt[];
  /** Those that the manifest calls for and that have no record yet. */
  missing: { id: string; attempt: number }[];
}

export async function readBatch(dir: string): Promise<Batch> {
  const manifest = await readManifest(dir);
  if (!manifest) {
    throw new RunError("invalid", `${dir} has no ${MANIFEST_FILE}. Name a folder that \`eval --out\` wrote.`);
  }
  const batch: Batch = { dir, manifest, attempts: [], missing: [] };
  for (const { id } of manifest.tasks) {
    for (let attempt = 1; attempt <= manifest.attempts; attempt++) {
      const record = await readAttempt(dir, id, attempt);
      if (record) batch.attempts.push(record);
      else batch.missing.push({ id, attempt });
    }
  }
  return batch;
}

/** Undefined if the folder holds no batch. */
export async function readManifest(dir: string): Promise<Manifest | undefined> {
  const path = join(dir, MANIFEST_FILE);
  const manifest = await readVersioned(path, manifestSchema);
  if (manifest !== "damaged") return manifest;
  throw new RunError("invalid", `${path} is damaged. Restore it, or run the batch into another folder.`);
}

/** A record that a power cut left in part counts as none, so its attempt runs again. */
export async function readAttempt(dir: string, id: string, attempt: number): Promise<Attempt | undefined> {
  const record = await readVersioned(attemptPaths(dir, id, attempt).record, attemptSchema);
  return record === "damaged" ? undefined : record;
}

async function readVersioned<Value>(
  path: string,
  schema: z.ZodType<Value>,
): Promise<Value | "damaged" | undefined> {
  let value: { version?: unknown } | null;
  try {
    value = JSON.parse((await readFile(path, "utf8")).trim());
  } catch (cause) {
    if (cause instanceof SyntaxError) return "damaged";
    if (["ENOENT", "ENOTDIR"].includes((cause as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw new RunError("invalid", `Cannot read ${path}: ${messageOf(cause)}.`, { cause });
  }
  if (typeof value?.version === "number" && value.version > BATCH_VERSION) {
    throw new RunError("invalid", `${path} was written by a later release. Update sandbox-agent.`);
  }
  return schema.safeParse(value).data ?? "damaged";
}
