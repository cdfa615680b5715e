import picocolors from "picocolors";
import { time } from "../../text/format.js";
import { defused } from "../../text/safe.js";

export type Colours = ReturnType<typeof picocolors.createColors>;

export interface Sink {
  write(text: string): unknown;
  isTTY?: boolean;
  columns?: number;
  rows?: number;
}

const FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const FRAME_MS = 80;
const MAX_KEPT_BACK = 2 ** 20;

/**
 * Whole lines that stay and, on a terminal, a few live rows beneath them that are redrawn in place.
 * Untrusted text must have been through `plain` or `visible`; CI commands are defused here, where lines are whole.
 */
export class Screen {
  readonly colours: Colours;
  readonly isLive: boolean;
  #activity?: { label: string; since: number };
  #preview: () => string[] = () => [];
  #timer?: NodeJS.Timeout;
  #drawn = 0;
  #blank = true;
  #keptBack?: string;

  constructor(
    private readonly sink: Sink,
    env: Record<string, string | undefined> = process.env,
  ) {
    const capable = Boolean(sink.isTTY) && env.TERM !== "dumb";
    const forced = env.FORCE_COLOR ? !/^(0|false)$/.test(env.FORCE_COLOR) : undefined;
    this.colours = picocolors.createColors(!env.NO_COLOR && (forced ?? capable));
    // A CI log keeps every redraw.
    this.isLive = capable && (!env.CI || env.CI === "false");
  }

  get width(): number {
    return Math.max(20, (this.sink.isTTY && this.sink.columns) || 100);
  }

  print(...lines: string[]): void {
    if (lines.length === 0) return;
    this.#blank = lines.at(-1) === "";
    this.#draw(`${defused(lines.join("\n"))}\n`);
  }

  /** An empty line, unless there is one already. */
  gap(): void {
    if (!this.#blank) this.print("");
  }

  /** Shows a spinner and how long the wait has lasted, under the rows that `preview` gives for each frame. */
  wait(label: string, preview: () => string[] = () => []): void {
    if (!this.isLive) return;
    if (this.#activity?.label !== label) this.#activity = { label, since: Date.now() };
    this.#preview = preview;
    this.#timer ??= setInterval(() => this.#draw(""), FRAME_MS).unref();
  }

  /** Takes the live rows away. */
  rest(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#activity = undefined;
    this.#draw("");
  }

  /** Leaves the terminal to a prompt, and keeps back what is printed, until the function that it returns is called. */
  suspend(): () => void {
    const activity = this.#activity;
    this.rest();
    this.#keptBack = "";
    return () => {
      const text = this.#keptBack ?? "";
      this.#keptBack = undefined;
      this.#blank = false;
      if (activity && !this.#activity) this.wait(activity.label, this.#preview);
      this.#draw(text);
    };
  }

  /** Prints what was kept back, without waiting for a prompt that nobody may ever answer. */
  reclaim(): void {
    const text = this.#keptBack;
    if (text === undefined) return;
    this.#keptBack = undefined;
    this.#draw(`\n${text}`);
  }

  #draw(lasting: string): void {
    if (this.#keptBack !== undefined) {
      if (this.#keptBack.length < MAX_KEPT_BACK) this.#keptBack += lasting;
      return;
    }
    const erase = this.#drawn ? `\r\x1b[${this.#drawn}A\x1b[J` : "";
    const rows = this.#liveRows();
    this.#drawn = rows.length;
    // With wrapping off, a row takes one line whatever its width, so it can be erased exactly.
    const live = rows.length > 0 ? `\x1b[?7l${defused(rows.join("\n"))}\x1b[0m\x1b[?7h\n` : "";
    if (erase || lasting || live) this.sink.write(erase + lasting + live);
  }

  #liveRows(): string[] {
    if (!this.#activity) return [];
    const { cyan, dim } = this.colours;
    const waited = Date.now() - this.#activity.since;
    const frame = FRAMES[Math.floor(Date.now() / FRAME_MS) % FRAMES.length];
    const status = `${cyan(frame)} ${dim(`${this.#activity.label}${waited < 1000 ? "" : ` ${time(waited)}`}`)}`;
    const rows = [...this.#preview(), status].join("\n").split("\n");
    return rows.slice(-Math.max(1, (this.sink.rows || 24) - 2));
  }
}
