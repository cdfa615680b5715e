import type { Command } from "../command.js";

export const chat: Command = {
  name: "chat",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
