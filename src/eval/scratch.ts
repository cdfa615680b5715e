import { mkdir, readdir, realpath, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, RunError } from "../agent/errors.js";
import { debug } from "../log.js";
import { stateHome } from "../runs/home.js";
import { liveRunIds, markLive } from "../runs/live.js";
import { newRunId } from "../runs/store.js";
import { removeTree } from "../workspace/layout.js";

/** A batch's working files: clones, copies and checkpoints. They may hold secrets, so they stay out of its results. */
export interface Scratch {
  /** A path in it that nothing has used. */
  next(): string;
  close(): Promise<void>;
}

const batchesDir = (): string => join(stateHome(), "batches");

async function abandoned(): Promise<string[]> {
  const names = await readdir(batchesDir()).catch((): string[] => []);
  // After the listing, so that a batch that starts meanwhile is not taken for one that was killed.
  const alive = liveRunIds();
  return names.filter((name) => !alive.has(name));
}

/** What killed batches left, for `prune`. None of it is the only copy of anything. */
export async function abandonedScratch(): Promise<{ name: string; remove(): Promise<void> }[]> {
  return (await abandoned()).map((name) => ({
    name: `the working files of batch ${name}`,
    remove: () => removeOrThrow(join(batchesDir(), name)),
  }));
}

export async function openScratch(): Promise<Scratch> {
  const parent = batchesDir();
  const name = newRunId();
  try {
    const live = markLive(name);
    await mkdir(join(parent, name), { recursive: true, mode: 0o700 });
    for (const other of await abandoned()) await remove(join(parent, other));
    const dir = await realpath(join(parent, name));
    let count = 0;
    return { next: () => join(dir, String(++count)), close: () => remove(dir).finally(() => live.release()) };
  } catch (cause) {
    const advice = "Set SANDBOX_AGENT_HOME to another folder.";
    throw new RunError("error", `Cannot keep the batch's working files: ${messageOf(cause)}. ${advice}`, {
      cause,
    });
  }
}

/** What cannot go now is tried again by the next batch. */
export async function remove(dir: string): Promise<void> {
  await removeOrThrow(dir).catch((error: unknown) => debug("not removed", { dir, reason: messageOf(error) }));
}

/** An agent may leave read-only folders, as Go does. */
async function removeOrThrow(dir: string): Promise<void> {
  await rm(dir, { recursive: true, force: true }).catch(() => removeTree(dir));
}
