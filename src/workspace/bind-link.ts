import { randomBytes } from "node:crypto";
import { RunError } from "../agent/errors.js";
import { MountsRefused } from "../backend/backend.js";
import { sh } from "../sandbox/quote.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import type { Folder } from "./folder.js";
import type { FolderTracker } from "./folder-tracker.js";
import type { Link } from "./link.js";

/** The sandbox writes in the host's folder itself. `ready` settles when the tracker has its index. */
export function bindLink(tracker: FolderTracker, ready: Promise<void>, shared: boolean): Link {
  return {
    async attach(sandbox) {
      await Promise.all([ready, probe(sandbox, tracker.folder)]);
    },
    async settle(record, until = Infinity) {
      const changes = await tracker.scan();
      const now = Date.now();
      // The scan overlaps the model call, and so the user's next edit. Elsewhere a shared folder's times may lag.
      const byTime = shared && process.platform === "linux";
      const isLate = ({ at = 0 }): boolean => byTime && at > until + 1 && at <= now + 1;
      await record(changes.filter((change) => !isLate(change)));
      return changes.filter(isLate);
    },
    notes: () => [],
  };
}

/** An engine on another machine may have a folder of the same name, so only a write that arrives is proof. */
async function probe(sandbox: Sandbox, folder: Folder): Promise<void> {
  const name = `.sandbox-agent-${randomBytes(6).toString("hex")}.tmp`;
  const script = 'true >"$1" && exit; [ "$(ls -A)" ] || [ ! -r . ] || exit 90; exit 1';
  const { exitCode, output } = await sandbox.exec(sh(script, name));
  if (folder.stat(name)) return folder.remove(name);
  if (exitCode === 0) await sandbox.exec(["rm", "-f", name]);
  if (exitCode === 0 || (exitCode === 90 && folder.list("").length > 0)) {
    throw new MountsRefused(`The engine's ${folder.root} is not this machine's.`);
  }
  const said = output.toString().trim().split("\n")[0]?.split(": ").at(-1);
  throw new RunError(
    "error",
    `The sandbox cannot write in ${folder.root}: ${said}. Let its owner write there, or add --copy to work on a copy.`,
  );
}
