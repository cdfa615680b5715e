import type { Command } from "../command.js";

export const undo: Command = {
  name: "undo",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
