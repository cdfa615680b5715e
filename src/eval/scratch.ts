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

export async function openScratch(): Promise<Scratch> {
  const parent = join(stateHome(), "batches");
  const name = newRunId();
  try {
    const live = markLive(name);
    await mkdir(join(parent, name), { recursive: true, mode: 0o700 });
    const others = await readdir(parent);
    // After the listing, so that a batch that starts meanwhile is not taken for one that was killed.
    const alive = liveRunIds();
    for (const other of others) if (!alive.has(other)) await remove(join(parent, other));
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

/** What cannot go now is tried again by the next batch. An agent may leave read-only folders, as Go does. */
export async function remove(dir: string): Promise<void> {
  await rm(dir, { recursive: true, force: true })
    .catch(() => removeTree(dir))
    .catch((error: unknown) => debug("not removed", { dir, reason: messageOf(error) }));
}
