import { type Command, REPO_FLAG, RUN_OPERAND } from "../command.js";
import { PATH_FLAG } from "./diff.js";
import { EDITED_FLAGS } from "./undo.js";

export const apply: Command = {
  name: "apply",
  summary: "Bring home the changes that a run made on a copy",
  operands: RUN_OPERAND,
  flags: { ...PATH_FLAG, ...EDITED_FLAGS, ...REPO_FLAG },
  examples: [
    ["", "Apply the latest run's changes"],
    ["3f2a --path src", "Apply only those beneath src"],
    ["3f2a --repo ../other", "Apply them to another checkout"],
  ],
  action: async (context) => (await import("../changes.js")).applyChanges(context),
};
