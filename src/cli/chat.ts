import { RunError } from "../agent/errors.js";
import { Chat } from "../workflows/chat.js";
import { conduct, type RunPlan } from "../workflows/lifecycle.js";
import { restore } from "../workflows/resume.js";
import { EXIT, isCommand, runCommand } from "./chat-commands.js";
import { loadHistory, remember } from "./chat-history.js";
import type { Context } from "./context.js";
import { BREAK } from "./paste.js";
import type { Screen } from "./render/screen.js";
import { CANCELLED, ENDED, type Terminal } from "./terminal.js";

export async function chatOn(context: Context, plan: RunPlan, first: string | undefined): Promise<number> {
  const { transcript, err: screen } = context.output;
  const terminal = await context.terminal();
  if (!terminal) {
    throw new RunError(
      "invalid",
      "`chat` needs a terminal. In a script, use `run`, then `resume` with each message.",
    );
  }
  const release = terminal.hold();
  const result = await conduct({ ...plan, ask: terminal.ask }, async (session) => {
    const { signal, redactor } = session.parts;
    const chat = new Chat(session);
    const history = await loadHistory();
    await restore(session);
    screen.print(screen.colours.dim("  /help lists the commands. Ctrl-D leaves."));
    const { onInterrupt } = terminal;
    terminal.onInterrupt = () => chat.interrupt();
    try {
      if (first !== undefined) await chat.say(first);
      for (;;) {
        transcript.end();
        const text = await nextMessage(terminal, screen, history, signal);
        signal.throwIfAborted();
        if (text === undefined || text === EXIT) break;
        await remember(text.replaceAll("\n", BREAK), redactor);
        transcript.typed = redactor.text(text);
        await (isCommand(text) ? runCommand(text, chat, screen) : chat.say(text));
      }
    } finally {
      terminal.onInterrupt = onInterrupt;
    }
    if (chat.failure) throw chat.failure;
    return "";
  });
  release();
  return result.exit_code;
}

/** Undefined when the user leaves, with Ctrl-D or with Ctrl-C twice. */
async function nextMessage(
  terminal: Terminal,
  screen: Screen,
  history: string[],
  signal: AbortSignal,
): Promise<string | undefined> {
  const { bold, cyan, dim } = screen.colours;
  let text = "";
  let warned = false;
  for (;;) {
    if (!text) screen.gap();
    const line = await terminal.message(text ? dim("… ") : bold(cyan("› ")), history, signal);
    if (line === ENDED || (line === CANCELLED && warned)) return undefined;
    warned = line === CANCELLED && !text;
    if (warned) screen.print(dim("Press Ctrl-C again, or Ctrl-D, to leave."));
    if (line === CANCELLED) text = "";
    else if (line.endsWith("\\")) text += `${line.slice(0, -1)}\n`;
    else if ((text + line).trim()) return (text + line).trim();
  }
}
