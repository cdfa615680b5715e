import { FLAG_KEYS } from "../../config/options.js";
import { type Command, REPO_FLAG, RUN_OPERAND, settingFlags } from "../command.js";

export const resume: Command = {
  name: "resume",
  summary: "Go on with a stopped or finished run",
  operands: { ...RUN_OPERAND, message: "What to tell the model; by default, to carry on" },
  flags: { ...settingFlags(FLAG_KEYS.filter((key) => key !== "copy")), ...REPO_FLAG },
  examples: [
    ["", "Carry on with the latest run here, with its settings and fresh limits"],
    ['"Now add a test for it"', "Ask for more"],
    ["3f2a --max-cost 20", "Carry on with another run, with a higher limit"],
  ],
  action: async (context) => (await import("../resume.js")).resumeRun(context),
};
