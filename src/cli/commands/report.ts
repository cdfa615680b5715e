import type { Command } from "../command.js";

export const report: Command = {
  name: "report",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
