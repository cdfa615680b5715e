import { RunError } from "../../agent/errors.js";
import { sh } from "../../sandbox/quote.js";
import type { Sandbox } from "../../sandbox/sandbox.js";

const DEADLINE_MS = 1_200_000;

/** HEAD stays, since an image may keep its own set-up in a commit on top of the task's. So do earlier tags. */
const FORGET = `set -e
[ -e .git ] || exit 0
git() { command git -c safe.directory='*' "$@"; }
git merge-base --is-ancestor "$1" HEAD || { echo "HEAD is not at commit $1"; exit 1; }
cd "$(git rev-parse --git-common-dir)"
{ git for-each-ref --format='%(refname)'; git for-each-ref --format='%(refname)' --merged=HEAD; } |
  sort | uniq -u | sed 's/^/option no-deref\\ndelete /' | git update-ref --stdin
rm -rf logs worktrees info/refs ./*_HEAD ./*MSG objects/pack/*.keep objects/pack/multi-pack-index* objects/info/commit-graph*
git -c repack.packKeptObjects=true -c repack.writeBitmaps=false repack -a -d -q -n --window=0
rm -f objects/info/alternates
git prune --expire=now`;

/** Removes from an image's repository every object that HEAD does not reach: the real fix is among them. */
export async function forgetFuture(sandbox: Sandbox, commit: string, signal: AbortSignal): Promise<void> {
  const { exitCode, output } = await sandbox.exec(sh(FORGET, commit), { signal, timeoutMs: DEADLINE_MS });
  if (exitCode === 0) return;
  const said = output.subarray(-500).toString().trim();
  throw new RunError("error", `Cannot remove the later commits from ${sandbox.root} in the image: ${said}`);
}
