import type { Sandbox } from "../sandbox/sandbox.js";
import type { Change } from "./state.js";

/** How the sandbox and the host come to see the same files. */
export interface Link {
  attach(sandbox: Sandbox): Promise<void>;
  /**
   * Finds what changed since the last call, and gives `record` all that the sandbox may have done.
   * `until` is when its tools stopped, if they ran. Gives the changes that came from elsewhere, or later.
   */
  settle(record: (changes: Change[]) => Promise<void>, until?: number): Promise<Change[]>;
  /** Why some changes may go unseen, if they may. */
  blindSpot?(): string | undefined;
  /** What the user should know, one sentence each. */
  notes(): string[];
}
