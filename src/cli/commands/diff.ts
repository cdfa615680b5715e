import type { Command } from "../command.js";

export const diff: Command = {
  name: "diff",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
