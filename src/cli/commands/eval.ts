import type { Command } from "../command.js";

export const evaluate: Command = {
  name: "eval",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
