import { type Command, REPO_FLAG, RUN_OPERAND } from "../command.js";

export const PATH_FLAG = {
  path: { type: "list", help: "Only this file or folder, relative to the project's" },
} satisfies Command["flags"];

export const diff: Command = {
  name: "diff",
  summary: "Show the agent's changes as a patch",
  operands: RUN_OPERAND,
  flags: { ...PATH_FLAG, ...REPO_FLAG },
  examples: [
    ["", "Read what the latest run changed"],
    ["3f2a > fix.patch", "Save a run's changes for `git apply`"],
  ],
  action: async (context) => (await import("../changes.js")).showDiff(context),
};
