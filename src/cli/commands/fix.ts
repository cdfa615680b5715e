import type { Command } from "../command.js";

export const fix: Command = {
  name: "fix",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
