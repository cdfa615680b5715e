import { readdirSync } from "node:fs";
import { join } from "node:path";
import { RunError } from "../agent/errors.js";
import { stateHome } from "../runs/home.js";
import { type Holder, holderOf, type Lock, takeLock } from "../runs/lock.js";
import { keyOf, pathBeneath } from "./names.js";

/** Claims the right to change a folder of the user's, and all beneath it. `advice` ends the refusal. */
export async function lockFolder(folder: string, runId: string, advice: string): Promise<Lock> {
  const locks = join(stateHome(), "folders");
  const name = keyOf(folder);
  const refusal = ({ pid, label }: Holder): RunError => {
    const [id, ...where] = label.split("\n");
    return new RunError(
      "invalid",
      `Run ${id} (process ${pid}) is already working in ${where.join("\n")}. ${advice}`,
    );
  };
  const lock = await takeLock(join(locks, name), `${runId}\n${folder}`);
  if (!("release" in lock)) throw refusal(lock);
  for (const other of readdirSync(locks)) {
    const holder = other === name ? undefined : holderOf(join(locks, other));
    const theirs = holder?.label.slice(holder.label.indexOf("\n") + 1);
    if (!holder || !theirs || (pathBeneath(folder, theirs) ?? pathBeneath(theirs, folder)) === undefined)
      continue;
    lock.release();
    throw refusal(holder);
  }
  return lock;
}
