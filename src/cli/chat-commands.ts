import { didYouMean } from "../config/suggest.js";
import { plain, visible } from "../text/safe.js";
import type { Chat } from "../workflows/chat.js";
import { colouredDiff } from "./render/diff.js";
import type { Screen } from "./render/screen.js";
import { spending } from "./render/summary.js";

interface ChatCommand {
  help: string;
  run(chat: Chat, screen: Screen): Promise<void> | void;
}

export const EXIT = "/exit";

const COMMANDS: Record<string, ChatCommand> = {
  "/diff": {
    help: "Show the agent's changes so far",
    async run({ session }, screen) {
      const patch = session.parts.redactor.text((await session.parts.station.workspace.patch()).toString());
      screen.print(
        patch
          ? colouredDiff(visible(patch).trimEnd().split("\n"), screen.colours).join("\n")
          : "No files changed.",
      );
    },
  },
  "/undo": { help: "Take back the changes of the last message that made any", run: (chat) => chat.undo() },
  "/cost": {
    help: "Show the turns, tokens and cost so far",
    run({ session }, screen) {
      const { turns, usage, cost } = session.parts.history;
      screen.print(spending({ turns, usage, cost_usd: cost }).join(" · "));
    },
  },
  "/compact": { help: "Summarise the older turns now", run: (chat) => chat.compact() },
  "/help": {
    help: "Show this list",
    run(_chat, screen) {
      const rows = [
        ...Object.entries(COMMANDS).map(([name, { help }]) => [name, help] as const),
        [EXIT, "Leave, as Ctrl-D does; `sandbox-agent resume` comes back"],
        ["Ctrl-C", "Interrupt the agent, and keep the conversation"],
        ["\\", "At the end of a line, go on to another. A paste keeps its lines"],
      ] as const;
      screen.print(...rows.map(([name, help]) => `  ${screen.colours.cyan(name.padEnd(9))} ${help}`));
    },
  },
};

/** One word, so that a message may start with a path. */
export function isCommand(text: string): boolean {
  return /^\/[a-z]+$/.test(text);
}

export async function runCommand(name: string, chat: Chat, screen: Screen): Promise<void> {
  const command = COMMANDS[name];
  if (command) return command.run(chat, screen);
  const hint = didYouMean(name, [...Object.keys(COMMANDS), EXIT]);
  screen.print(`There is no command ${plain(name.slice(0, 60))}.${hint} See /help.`);
}
