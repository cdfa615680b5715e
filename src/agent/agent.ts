import type { Emit } from "./events.js";
import type { History } from "./history.js";
import type { Model } from "./model.js";
import type { Redactor } from "./redactor.js";
import type { Toolbox } from "./toolbox.js";

/** The parts that the loop works with. */
export interface Agent {
  model: Model;
  toolbox: Toolbox;
  history: History;
  /** Must apply the event to `history` before it returns: the loop changes history in no other way. */
  emit: Emit;
  redactor: Redactor;
  /** The context window in tokens, once known. It shrinks if the server turns out to take less. */
  window?: number;
  /** The files changed so far, which a summary must not forget. */
  changedFiles(): Promise<string[]>;
  /** Called when a turn's calls are over, however they ended. */
  afterCalls(turn: number): void;
}
