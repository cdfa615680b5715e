import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../agent/errors.js";
import type { Backend } from "../backend/backend.js";
import { staleCaches } from "../environment/prune.js";
import { JOURNAL_FILE } from "../runs/journal.js";
import { liveRunIds } from "../runs/live.js";
import { isLive, runIds, runsDir } from "../runs/store.js";
import { onlyCopyOf, removeWorkspace } from "../workspace/stored.js";

/** Something that `prune` may remove. */
export interface Leftover {
  name: string;
  /** Why it stays, if it does. */
  keptBecause?: string;
  remove(): Promise<void>;
}

/** The containers or pods of this state folder whose process is gone, and then the caches unused since `before`. */
export async function backendLeftovers(backend: Backend, before: number): Promise<Leftover[]> {
  const resources = await backend.resources();
  // After the listing, so that a run that starts meanwhile is not taken for a dead one.
  const live = liveRunIds();
  return [
    ...resources.filter(({ runId }) => !live.has(runId)),
    ...(await staleCaches(backend.images, before)),
  ];
}

/** The runs that are not live and were last active before `before`, in milliseconds since the epoch. */
export async function oldRuns(before: number): Promise<Leftover[]> {
  const found: Leftover[] = [];
  for (const id of await runIds()) {
    const dir = join(runsDir(), id);
    const { mtimeMs } = await stat(join(dir, JOURNAL_FILE)).catch(() => stat(dir));
    if (mtimeMs >= before || isLive(dir)) continue;
    const held = await onlyCopyOf(dir).catch((error: unknown) => [
      `work that cannot be read (${messageOf(error)})`,
    ]);
    found.push({
      name: `run ${id}`,
      keptBecause: held.length > 0 ? `it holds ${held.join(" and ")}.` : undefined,
      async remove() {
        removeWorkspace(dir);
        await rm(dir, { recursive: true, force: true });
      },
    });
  }
  return found;
}

/** Gives why it could not be removed, or nothing. */
export function tryRemoving(leftover: Leftover): Promise<string | undefined> {
  return leftover.remove().then(() => undefined, messageOf);
}
