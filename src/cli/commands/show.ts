import type { Command } from "../command.js";

export const show: Command = {
  name: "show",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
