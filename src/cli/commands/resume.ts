import type { Command } from "../command.js";

export const resume: Command = {
  name: "resume",
  summary: "Not built",
  flags: {},
  examples: [],
  action: async () => 2,
};
