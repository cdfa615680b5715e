import { FLAG_KEYS } from "../../config/options.js";
import { type Command, REPO_FLAG, settingFlags } from "../command.js";

export const chat: Command = {
  name: "chat",
  summary: "Hold a conversation in one sandbox",
  operands: { message: "The first message" },
  flags: { ...settingFlags(FLAG_KEYS), ...REPO_FLAG },
  examples: [
    ["", "Talk about this folder; /help lists the commands"],
    ['"Start the dev server" --publish 5173 --approve always', "Approve each change, and see the result"],
  ],
  async action(context) {
    const { operands, output, repo, signal } = context;
    const message = operands[0]?.trim() ? operands[0] : undefined;
    const settings = await context.settings();
    const plan = {
      workflow: "chat",
      settings,
      repo,
      task: message ?? "Chat",
      signal,
      onEvent: output.emit,
    } as const;
    return (await import("../chat.js")).chatOn(context, plan, message);
  },
};
