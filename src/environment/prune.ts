import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Images } from "../backend/images.js";
import { entriesDir, entryOf, isHeld, isOurs, lastUse, removeImage } from "./cache.js";

export interface StaleCache {
  name: string;
  remove(): Promise<void>;
}

/**
 * The cached and built images of this state folder that no live run holds and that were last used before
 * `before`, in milliseconds since the epoch. Remove them in order: an image comes before the one it is built on.
 */
export async function staleCaches({ local }: Images, before: number): Promise<StaleCache[]> {
  if (!local) return [];
  const stale: StaleCache[] = [];
  const folders = new Set(await readdir(entriesDir()).catch(() => []));
  for (const image of (await local.list()).sort((a, b) => b.created - a.created)) {
    const id = entryOf(image);
    if (id) folders.delete(id);
    const ours = image.names.length > 0 ? image.names.some(isOurs) : id !== undefined;
    if (!ours || isHeld(id) || (id ? await lastUse(id) : image.created) >= before) continue;
    stale.push({
      name: `image ${image.names.find(isOurs) ?? image.id}`,
      async remove() {
        if (!(await removeImage(local, image))) throw new Error("a container or another image uses it");
      },
    });
  }
  // Their images are gone, or on another engine.
  for (const id of folders) {
    if (isHeld(id) || (await lastUse(id)) >= before) continue;
    stale.push({
      name: `cache ${id}`,
      remove: () => rm(join(entriesDir(), id), { recursive: true, force: true }),
    });
  }
  return stale;
}
