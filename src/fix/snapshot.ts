import { type FileHandle, open, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, RunError } from "../agent/errors.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { download, upload } from "../sandbox/transfer.js";

const MAX_GB = 32;

/** The root may be someone else's, whose mode tar could not set, so only what is in it is packed. */
const PACK = `root=.$PWD; cd /
for path; do shift; set -- "$@" ".$path"; done
for path in "$root"/* "$root"/.[!.]* "$root"/..?*; do
  if [ -e "$path" ] || [ -L "$path" ]; then set -- "$@" "$path"; fi
done
[ $# = 0 ] || tar -cf - "$@"`;

/** An image may have files of its own in these places. */
const UNPACK = `rm -rf ./* ./.[!.]* ./..?* "$@" 2>/dev/null; tar -xopf - -C /`;

/** A sandbox's workspace, kept on the host in a file with no name, which nothing can alter or leave behind. */
export class Snapshot {
  private constructor(
    private readonly file: FileHandle,
    private readonly others: readonly string[],
  ) {}

  /** `others` are absolute paths outside the workspace that go along. */
  static async take(
    sandbox: Sandbox,
    others: readonly string[],
    stateDir: string,
    signal: AbortSignal,
  ): Promise<Snapshot> {
    const path = join(stateDir, "snapshot.tar");
    const file = await open(path, "w+", 0o600);
    try {
      await rm(path);
      await download(sandbox, file, { script: PACK, args: others, maxGb: MAX_GB, signal });
      return new Snapshot(file, others);
    } catch (error) {
      await file.close();
      throw failure("take", error);
    }
  }

  async restore(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    await upload(sandbox, this.file, { script: UNPACK, args: this.others, signal }).catch(
      (error: unknown) => {
        throw failure("restore", error);
      },
    );
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

function failure(verb: string, cause: unknown): RunError {
  if (cause instanceof RunError) return cause;
  const advice = "The image needs tar, and this machine and the engine need room for a copy of the project.";
  return new RunError(
    "error",
    `Could not ${verb} the snapshot of the starting tree: ${messageOf(cause)}. ${advice}`,
    { cause },
  );
}
