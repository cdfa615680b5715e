import { type Command, REPO_FLAG, RUN_OPERAND } from "../command.js";
import { PATH_FLAG } from "./diff.js";

export const EDITED_FLAGS = {
  "skip-edited": { type: "switch", help: "Leave the files that you have edited since, and do the rest" },
  force: { type: "switch", help: "Overwrite the files that you have edited since; this can be taken back" },
} satisfies Command["flags"];

export const undo: Command = {
  name: "undo",
  summary: "Take back the agent's changes, and keep yours",
  operands: RUN_OPERAND,
  flags: {
    turn: { type: "number", help: "Go back to the end of this turn, rather than to the start" },
    redo: { type: "switch", help: "Take back the last undo" },
    ...PATH_FLAG,
    ...EDITED_FLAGS,
    ...REPO_FLAG,
  },
  examples: [
    ["", "Take back all that the latest run did"],
    ["--turn 3", "Keep only its first three turns"],
    ["--redo", "Change your mind"],
  ],
  action: async (context) => (await import("../changes.js")).undoChanges(context),
};
