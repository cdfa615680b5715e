import type { Command } from "../command.js";

export const runs: Command = {
  name: "runs",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
