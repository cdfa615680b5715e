// What a write leaves beside its target when it is cut short. ../sandbox/files.ts makes most of these.
import type { Folder } from "./folder.js";
import { baseOf } from "./names.js";

/** Goes last, so that checkpoints find them even where `*.tmp` is ignored. */
export const STAGED_RULE = "!.sandbox-agent-*.tmp*";

export function isStaged(path: string): boolean {
  return /^\.sandbox-agent-[\da-f-]{12,36}\.tmp(\.old|\.begun)?$/.test(baseOf(path));
}

/** Whether this holds the old content of a file whose rewriting in place began and did not end. */
export function isBackup(folder: Folder, path: string): boolean {
  return path.endsWith(".old") && [path, path.replace(/old$/, "begun")].every((name) => folder.stat(name));
}

/** A backup stays, with its mark, until the user removes it. */
export function clearStaged(folder: Folder, path: string): void {
  if (!isBackup(folder, path.replace(/begun$/, "old"))) folder.discard(path);
}
