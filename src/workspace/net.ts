import { posix } from "node:path";
import type { ChangedFile } from "../agent/events.js";
import { isWithin } from "./names.js";
import type { Change, Step } from "./state.js";
import type { Store } from "./store.js";

export interface NetChange extends Change {
  /** Somebody else edited the same lines between two steps, so their edit is part of this change. */
  entangled?: boolean;
}

/** What the steps did in all, by path. An edit that somebody made between two of them goes on both sides. */
export async function netOf(steps: readonly Step[], store: Store): Promise<NetChange[]> {
  const net = new Map<string, NetChange>();
  for (const change of steps.flatMap(({ changes }) => changes)) {
    const earlier = net.get(change.path);
    if (!earlier) {
      net.set(change.path, { ...change });
      continue;
    }
    const before = await store.merge(change.before, earlier.after, earlier.before);
    if (before === undefined) earlier.entangled = true;
    else earlier.before = before;
    earlier.after = change.after;
    if (earlier.before === earlier.after) net.delete(change.path);
  }
  return [...net.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** The steps that came after the end of a turn. Turn 0 is the start. */
export function stepsAfter(steps: readonly Step[], turn: number): Step[] {
  return steps.slice(steps.findLastIndex((step) => step.by === "agent" && step.turn <= turn) + 1);
}

export function reversed(changes: readonly NetChange[]): NetChange[] {
  return changes.map((change) => ({ ...change, before: change.after, after: change.before }));
}

/** The changes to these files, or beneath these folders. */
export function only<Item extends { path: string }>(
  changes: Item[],
  paths: readonly string[] | undefined,
): Item[] {
  const wanted = paths?.map((path) => posix.normalize(path).replace(/^\.\/?$|\/$/, ""));
  return wanted ? changes.filter(({ path }) => wanted.some((dir) => isWithin(path, dir))) : changes;
}

export function changedFiles(changes: readonly Change[]): ChangedFile[] {
  return changes.map(({ path, before, after }) => ({
    path: path.toWellFormed(),
    change: before === null ? "added" : after === null ? "deleted" : "modified",
  }));
}
