import { RunError } from "../agent/errors.js";
import type { ChangedFile } from "../agent/events.js";
import type { Folder } from "./folder.js";
import { listed } from "./names.js";
import { changedFiles, type NetChange } from "./net.js";
import { planRestore, restore } from "./restore.js";
import type { Change } from "./state.js";
import type { Store } from "./store.js";

/** What to do about a file that has been edited since. By default nothing at all is written. */
export type OnEdited = "refuse" | "skip" | "overwrite";

export interface Outcome {
  /** What was done to the folder. */
  changed: ChangedFile[];
  /** The files that were left as they are. */
  left: string[];
  /** The folder that holds what was overwritten, where no command takes it back. */
  earlier?: string;
}

/** Some files are not as expected, so nothing was written. */
export class Conflict extends RunError {
  constructor(
    readonly edited: readonly string[],
    readonly impossible: readonly string[],
  ) {
    const reasons = [
      edited.length > 0 && `That would overwrite later edits to ${listed(edited, 50)}.`,
      impossible.length > 0 &&
        `Something is in the way of ${listed(impossible, 50)}, or the content was too large to keep.`,
    ];
    super("refused", ["Nothing was changed.", ...reasons.filter(Boolean)].join(" "));
  }
}

/** Makes the changes in a folder: all or none, unless `onEdited` says otherwise. `made` is for the record. */
export async function carryOut(
  folder: Folder,
  store: Store,
  wanted: readonly NetChange[],
  { onEdited = "refuse", merge = false }: { onEdited?: OnEdited; merge?: boolean },
): Promise<Outcome & { made: Change[] }> {
  const how = onEdited === "overwrite" ? onEdited : merge ? "merge" : "leave";
  const { changes, done, edited, impossible } = await planRestore(folder, store, wanted, how);
  if (onEdited === "refuse" && edited.length + impossible.length > 0) throw new Conflict(edited, impossible);
  // What is overwritten is safe before the first write.
  await store.keep(changes);
  const missed = await restore(folder, store, changes);
  const written = changes.filter(({ path }) => !missed.includes(path));
  return {
    changed: changedFiles(written),
    left: [...edited, ...impossible, ...missed].map((path) => path.toWellFormed()),
    made: [...written, ...done],
  };
}
