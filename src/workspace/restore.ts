import { messageOf, RunError } from "../agent/errors.js";
import type { Folder } from "./folder.js";
import { versionAt } from "./folder-tracker.js";
import { parentsOf } from "./names.js";
import type { NetChange } from "./net.js";
import { type Change, isOpaque } from "./state.js";
import type { Store } from "./store.js";

export interface RestorePlan {
  /** What to write, each from what is there now. */
  changes: Change[];
  /** Those that are as wanted already. */
  done: Change[];
  /** Files that somebody else has edited. */
  edited: string[];
  /** Files whose content was not kept, or that have something else in their way. */
  impossible: string[];
}

/** Looks at the folder and writes nothing. `onEdit` says what becomes of a file that is not as the change expects. */
export async function planRestore(
  folder: Folder,
  store: Store,
  wanted: readonly NetChange[],
  onEdit: "leave" | "merge" | "overwrite",
): Promise<RestorePlan> {
  const plan: RestorePlan = { changes: [], done: [], edited: [], impossible: [] };
  for (const { path, before, after, entangled } of wanted) {
    const now = versionAt(folder, path, store);
    if (now === after) plan.done.push({ path, before, after });
    else if (isOpaque(after) || (isOpaque(now) && onEdit !== "overwrite")) plan.impossible.push(path);
    else if (onEdit === "overwrite" || (now === before && !entangled))
      plan.changes.push({ path, before: now, after });
    else {
      const merged = onEdit === "merge" ? await store.merge(now, before, after) : undefined;
      if (merged === undefined) plan.edited.push(path);
      else if (merged !== now) plan.changes.push({ path, before: now, after: merged });
    }
  }
  const going = new Set(plan.changes.filter(({ after }) => after === null).map(({ path }) => path));
  const blocked = new Set(plan.changes.filter(({ path, after }) => after && isBlocked(folder, path, going)));
  plan.changes = plan.changes.filter((change) => !blocked.has(change));
  plan.impossible.push(...[...blocked].map(({ path }) => path));
  return plan;
}

/** Whether a file or link is where a folder must be, or a folder with something in it where the file must be. */
function isBlocked(folder: Folder, path: string, going: ReadonlySet<string>): boolean {
  if (parentsOf(path).some((dir) => folder.stat(dir)?.isDirectory() === false && !going.has(dir)))
    return true;
  for (const inner of folder.walk(path)) if (!going.has(inner)) return true;
  return false;
}

/** Writes the changes, and gives the paths that it left because they were edited since the plan was made. */
export async function restore(folder: Folder, store: Store, changes: readonly Change[]): Promise<string[]> {
  const left: string[] = [];
  function attempt({ path, before }: Change, write: () => void): void {
    try {
      if (versionAt(folder, path) === before) write();
      else left.push(path);
    } catch (cause) {
      const why = (cause as NodeJS.ErrnoException).code ?? messageOf(cause);
      throw new RunError(
        "error",
        `Cannot write ${path} in ${folder.root} (${why}). Put that right, and try again.`,
        {
          cause,
        },
      );
    }
  }
  for (const change of changes) if (change.after === null) attempt(change, () => folder.remove(change.path));
  const written = changes.filter(({ after }) => after !== null);
  let index = 0;
  for await (const content of store.contents(written.map(({ after }) => after ?? ""))) {
    const change = written[index++];
    if (change) attempt(change, () => folder.write(change.path, content));
  }
  return left;
}
