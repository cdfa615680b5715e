import type { Command } from "../command.js";

export const prune: Command = {
  name: "prune",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
