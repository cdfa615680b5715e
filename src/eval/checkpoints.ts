import type { Workspace } from "../workspace/workspace.js";

/**
 * Takes a checkpoint only when the changes are asked for. Nobody undoes an attempt's turn or shares its copy,
 * and a look through the whole project after every turn would cost more than the turn.
 */
export function checkpointedOnDemand(workspace: Workspace): Workspace {
  let taken = 0;
  return {
    ...workspace,
    afterTools() {},
    async changes() {
      workspace.afterTools(++taken);
      // This one rejects if the checkpoint failed, so that a part of the work is never taken for the whole.
      await workspace.beforeTools();
      return workspace.changes();
    },
  };
}
