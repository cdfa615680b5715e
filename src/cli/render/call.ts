import type { EventOf } from "../../agent/events.js";
import { colouredDiff } from "./diff.js";
import { Excerpt } from "./excerpt.js";
import { brief, clipped, counted, time } from "./format.js";
import { plain } from "./safe.js";
import type { Screen } from "./screen.js";

const MAX_COMMAND_LINES = 8;
const MAX_DIFF_LINES = 60;
/** The argument that says what a call is about, the first that it has. */
const SUBJECTS = ["command", "pattern", "path"];
/** Arguments that the diff shows better. */
const IN_DIFF = ["content", "old_text", "new_text"];

/** One tool call, from its heading to its result. Its events must have been through `plainValue`. */
export class Call {
  readonly #output: Excerpt;
  #streamed = false;

  constructor(
    private readonly screen: Screen,
    { name, input }: Pick<EventOf<"tool_started">, "name" | "input">,
  ) {
    this.#output = screen.isLive ? new Excerpt(screen, 4, 10) : new Excerpt(screen, 20, 30);
    screen.gap();
    screen.print(...this.#heading(name, input));
    screen.wait("Running", () => this.#output.preview());
  }

  /** Takes raw text. */
  addOutput(text: string): void {
    this.#streamed = true;
    this.#output.add(text);
  }

  end(result?: EventOf<"tool_result">): void {
    const { dim, red } = this.screen.colours;
    this.screen.rest();
    const lines = result?.text.trimEnd().split("\n") ?? [];
    let outcome = "";
    // A failure's last line says how it ended.
    if (result?.is_error) outcome = brief(lines.pop() ?? "", 500);
    else if (result?.name === "read_file" && lines.length > 1)
      outcome = counted(lines.splice(0).length, "line");

    if (result?.diff) this.#showDiff(result.diff);
    else if (!this.#streamed) this.#output.add(lines.join("\n"));
    this.#output.end();

    if (!result) return;
    const took = result.duration_ms >= 1000 ? time(result.duration_ms) : "";
    const parts = [result.is_error ? red(`✗ ${outcome}`) : outcome && dim(outcome), took && dim(took)];
    if (parts.some(Boolean)) this.screen.print(`  ${dim("└")} ${parts.filter(Boolean).join(dim(" · "))}`);
  }

  #heading(name: string, input: unknown): string[] {
    const { bold, cyan, dim } = this.screen.colours;
    const fields: [string, unknown][] = typeof input === "object" && input ? Object.entries(input) : [];
    const subject = SUBJECTS.map((key) => fields.find(([field]) => field === key)).find(
      (field) => typeof field?.[1] === "string",
    );
    const others = fields
      .filter((field) => field !== subject && /^\w+$/.test(field[0]) && !IN_DIFF.includes(field[0]))
      .map(
        ([key, value]) =>
          `${key}=${brief(typeof value === "string" ? value : plain(JSON.stringify(value)), 60)}`,
      );
    const [first = "", ...more] = ((subject?.[1] ?? "") as string).trim().split("\n");
    const title = [
      bold(brief(name, 80)),
      clipped(first, 1000),
      others.length > 0 && dim(clipped(others.join(" "), 200)),
    ];
    return [
      `${cyan("●")} ${title.filter(Boolean).join(" ")}`,
      ...this.#limited(more, MAX_COMMAND_LINES).map((line) => `  ${dim(">")} ${line}`),
    ];
  }

  #showDiff(diff: string): void {
    const { colours } = this.screen;
    const lines = colouredDiff(this.#limited(diff.trimEnd().split("\n"), MAX_DIFF_LINES), colours);
    this.screen.print(...lines.map((line) => `  ${colours.dim("│")} ${line}`.trimEnd()));
  }

  #limited(lines: string[], max: number): string[] {
    const shown = lines.slice(0, max).map((line) => clipped(line, 500));
    if (lines.length > max)
      shown.push(this.screen.colours.dim(`… ${counted(lines.length - max, "more line")}`));
    return shown;
  }
}
