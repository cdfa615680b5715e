import { type FileHandle, open, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, RunError } from "../agent/errors.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { download, upload } from "../sandbox/transfer.js";

const MAX_GB = 32;

/** A folder may be someone else's, whose mode tar could not set, so only what is in it is packed. */
const PACK = `cd /; for dir; do shift
  for path in ".$dir"/* ".$dir"/.[!.]* ".$dir"/..?*; do
    if [ -e "$path" ] || [ -L "$path" ]; then set -- "$@" "$path"; fi
  done
done
[ $# = 0 ] || tar -cf - "$@"`;

/** An image may have files of its own in these places. */
const UNPACK = `for dir; do mkdir -p "$dir" && rm -rf "$dir"/* "$dir"/.[!.]* "$dir"/..?* 2>/dev/null; done
tar -xopf - -C /`;

/** Folders of a sandbox, kept on the host in a file with no name, which nothing can alter or leave behind. */
export class Snapshot {
  private constructor(
    private readonly file: FileHandle,
    private readonly folders: readonly string[],
  ) {}

  static async take(
    sandbox: Sandbox,
    folders: readonly string[],
    stateDir: string,
    signal: AbortSignal,
  ): Promise<Snapshot> {
    const path = join(stateDir, "snapshot.tar");
    const file = await open(path, "w+", 0o600);
    try {
      await rm(path);
      await download(sandbox, file, { script: PACK, args: folders, maxGb: MAX_GB, signal });
      return new Snapshot(file, folders);
    } catch (error) {
      await file.close();
      throw failure("take", error);
    }
  }

  async restore(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    await upload(sandbox, this.file, { script: UNPACK, args: this.folders, signal }).catch(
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
