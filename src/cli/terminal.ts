import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { defused, visible } from "../text/safe.js";
import { BREAK, PasteDecoder } from "./paste.js";
import type { Screen } from "./render/screen.js";

const CTRL_C = "\x03";
const CTRL_Z = "\x1a";
const DRAIN_MS = 50;
const MAX_TYPED_AHEAD = 2 ** 20;
/** Whoever walked away should come back to finished work, not to a question. */
const ANSWER_MS = 10 * 60_000;

/** What a prompt gives when it ends without a line. */
export const ENDED = Symbol("ended");
export const CANCELLED = Symbol("cancelled");
type Line = string | typeof ENDED | typeof CANCELLED;

/** The keyboard. While it is held, keys are not echoed over the transcript, and Ctrl-C is a key, not a signal. */
export class Terminal {
  /** Called for a Ctrl-C that no prompt takes as its own. A real signal would come too late to stop the next call. */
  onInterrupt = (): void => void process.emit("SIGINT", "SIGINT");
  #holds = 0;
  #editor?: PassThrough;
  #typedAhead = "";
  #queue: Promise<unknown> = Promise.resolve();
  readonly #paste = new PasteDecoder();

  constructor(private readonly screen: Screen) {}

  /** Takes the keyboard until the function that it returns is called. */
  hold(): () => void {
    if (this.#holds++ === 0) this.#setRaw(true);
    return () => {
      if (--this.#holds === 0) this.#setRaw(false);
    };
  }

  /** A message, which may have several lines. `history`, newest first, is kept up to date. */
  async message(prompt: string, history: string[], signal: AbortSignal): Promise<Line> {
    const line = await this.#inTurn(() => this.#read(prompt, signal, history));
    return typeof line === "string" ? line.replaceAll(BREAK, "\n") : line;
  }

  /** Anything but a yes is a no, silence included. */
  readonly ask = (question: string, signal: AbortSignal): Promise<boolean> =>
    this.#inTurn(async () => {
      const { bold, dim, yellow } = this.screen.colours;
      const lines = defused(visible(question)).split("\n");
      const prompt = `${[...lines.slice(0, -1), bold(lines.at(-1))].join("\n")} ${dim("[y/N]")} `;
      const answer = await this.#read(`${yellow("?")} ${prompt}`, signal, undefined, ANSWER_MS);
      if (answer === CANCELLED) this.onInterrupt();
      return typeof answer === "string" && /^y(es)?$/i.test(answer.trim());
    });

  /** Waits for Enter, Ctrl-C or Ctrl-D. */
  async pause(prompt: string, signal: AbortSignal): Promise<void> {
    await this.#inTurn(() => this.#read(prompt, signal));
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  async #read(prompt: string, signal: AbortSignal, history?: string[], limitMs?: number): Promise<Line> {
    if (signal.aborted) return ENDED;
    const release = this.hold();
    const resume = this.screen.suspend();
    const input = new PassThrough();
    const editor = createInterface({
      input,
      output: process.stderr,
      terminal: true,
      prompt,
      history,
      historySize: 1000,
    });
    const close = (): void => editor.close();
    const timer = limitMs ? setTimeout(close, limitMs) : undefined;
    signal.addEventListener("abort", close);
    const line = new Promise<Line>((resolve) => {
      editor.on("line", resolve).on("close", () => resolve(ENDED));
      // Left to itself, the editor would stay paused for good once the process is continued.
      editor.on("SIGTSTP", () => editor.prompt(true));
      editor.on("SIGINT", () => {
        if (editor.line === "" || !history) resolve(CANCELLED);
        else for (const name of ["e", "u"]) editor.write(null, { ctrl: true, name });
      });
    });
    // Keys pressed before a question is shown do not answer it. They wait for the next message.
    if (!history) await sleep(DRAIN_MS);
    if (!signal.aborted) editor.prompt();
    if (history) {
      input.write(this.#typedAhead);
      this.#typedAhead = "";
    }
    this.#editor = input;
    const result = await line;
    this.#editor = undefined;
    clearTimeout(timer);
    signal.removeEventListener("abort", close);
    close();
    if (typeof result !== "string") process.stderr.write("\n");
    resume();
    release();
    return result;
  }

  readonly #onData = (chunk: string): void => {
    const keys = this.#paste.push(chunk);
    if (keys.includes(CTRL_Z) && process.platform !== "win32") this.#suspend();
    if (this.#editor) this.#editor.write(keys);
    else if (keys.includes(CTRL_C)) {
      this.#typedAhead = "";
      this.onInterrupt();
    } else if (this.#typedAhead.length < MAX_TYPED_AHEAD) {
      this.#typedAhead = (this.#typedAhead + keys).replace(/[\r\n]+(?=[^\r\n])/g, BREAK);
    }
  };

  /** Stops the whole job, as the terminal would have, and returns when the shell continues it. */
  #suspend(): void {
    this.#setRaw(false);
    process.kill(0, "SIGTSTP");
    this.#setRaw(true);
  }

  readonly #restore = (): void => this.#setRaw(false);

  #setRaw(on: boolean): void {
    const { stdin } = process;
    stdin.setRawMode(on);
    // Bracketed paste.
    process.stderr.write(on ? "\x1b[?2004h" : "\x1b[?2004l");
    if (on) stdin.setEncoding("utf8").on("data", this.#onData).resume();
    else stdin.off("data", this.#onData).pause();
    process[on ? "on" : "off"]("exit", this.#restore);
  }
}
