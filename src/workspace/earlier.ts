// What a file held before a change that `undo` does not take back, as a plain file that the user can copy.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { Folder } from "./folder.js";
import { type Change, stored } from "./state.js";
import { hasContent, type Store } from "./store.js";

export function earlierDir(runDir: string): string {
  return stored(runDir, "earlier");
}

/** Keeps them in a new folder, named after `occasion`. Gives that folder, unless there was nothing to keep. */
export async function keepEarlier(
  runDir: string,
  store: Store,
  occasion: string,
  changes: readonly Change[],
): Promise<string | undefined> {
  const replaced = changes.filter(({ before }) => hasContent(before));
  if (replaced.length === 0) return undefined;
  let dir = join(earlierDir(runDir), occasion);
  for (let count = 2; !mkdirSync(dir, { recursive: true }); count++)
    dir = join(earlierDir(runDir), `${occasion}-${count}`);
  const folder = new Folder(dir);
  let index = 0;
  for await (const content of store.contents(replaced.map(({ before }) => before ?? ""))) {
    const change = replaced[index++];
    if (change) folder.write(change.path, content);
  }
  return dir;
}
