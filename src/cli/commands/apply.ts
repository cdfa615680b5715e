import type { Command } from "../command.js";

export const apply: Command = {
  name: "apply",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
