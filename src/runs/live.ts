import { join } from "node:path";
import { stateHome } from "./home.js";
import { claim, holdersOf, type Lock } from "./lock.js";

const liveDir = (): string => join(stateHome(), "live");

/** Says that this process has sandboxes with this run's label, so that `prune` spares them. */
export function markLive(runId: string): Lock {
  return claim(liveDir(), runId);
}

export function liveRunIds(): Set<string> {
  return new Set(holdersOf(liveDir()).map(({ label }) => label));
}
