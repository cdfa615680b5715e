import type { EventOf, RunEvent, RunResult } from "../../agent/events.js";
import { brief, tokens } from "../../text/format.js";
import { plainValue } from "../../text/safe.js";
import { Call } from "./call.js";
import { checkLines } from "./check.js";
import { networkLines } from "./network.js";
import { Prose } from "./prose.js";
import type { Screen } from "./screen.js";
import { summaryLines } from "./summary.js";

const STOPPED_SHORT = new Set<RunResult["status"]>(["limit", "error", "interrupted"]);

/** Shows events to a person, live or from a journal, which has no deltas. */
export class Transcript {
  /** What the user has said that is on the screen already. */
  typed?: string;
  /** Whether the run's changes are on a copy, to be applied rather than undone. */
  #onCopy = false;
  #resumable = false;
  #prose?: Prose;
  #call?: Call;
  #streamed = false;
  #step?: string;

  constructor(private readonly screen: Screen) {}

  show(event: RunEvent): void {
    // Pieces of a stream are made safe once they are whole lines; all else is made safe here.
    if (event.type === "text_delta" || event.type === "thinking_delta") {
      this.#streamed = true;
      this.#say(event.type === "text_delta" ? "text" : "thinking", event.text);
    } else if (event.type === "tool_output") this.#call?.addOutput(event.text);
    else this.#showSafe(plainValue(event));
  }

  /** Prints whatever is unfinished. */
  end(): void {
    this.#endProse();
    this.#call?.end();
    this.#call = undefined;
  }

  #showSafe(event: RunEvent): void {
    const { screen } = this;
    const { bold, dim, yellow } = screen.colours;
    switch (event.type) {
      case "run_started":
        this.typed = event.task;
        this.#onCopy = event.workspace === "copy";
        this.#resumable = event.workflow === "run" || event.workflow === "chat";
        screen.print(
          bold(`▸ ${brief(event.task, 300)}`),
          dim(`  run ${event.run_id} · ${event.model} · ${event.repo}`),
        );
        return screen.wait("Starting the sandbox");
      case "progress":
        return this.#progress(event);
      case "sandbox_ready":
        screen.wait("Preparing");
        return screen.print(dim(`  sandbox ${event.image} · network ${event.network}`));
      case "compacted":
        screen.wait("Working");
        return screen.print(dim(`  Compacted ${tokens(event.tokens_before)} tokens of conversation`));
      case "notice":
        this.#endProse();
        return screen.print(
          event.level === "warning" ? `${yellow("!")} ${event.text}` : dim(`  ${event.text}`),
        );
      case "message":
        if (event.from === "user" && event.text === plainValue(this.typed ?? "")) return;
        screen.gap();
        return screen.print((event.from === "user" ? bold : dim)(`▸ ${brief(event.text, 300)}`));
      case "turn_started":
        return screen.wait(`Waiting for the model (turn ${event.turn})`);
      case "retry":
        this.#endProse();
        screen.print(
          `${yellow("↻")} ${dim(`Retry ${event.attempt} in ${Math.ceil(event.delay_ms / 1000)}s:`)} ${event.reason}`,
        );
        return screen.wait("Retrying");
      case "reply":
        for (const block of this.#streamed ? [] : event.content) {
          if (block.type === "text" || block.type === "thinking") this.#say(block.type, block.text);
        }
        this.#endProse();
        return screen.wait("Working");
      case "tool_started":
        this.end();
        this.#call = new Call(screen, event);
        return;
      case "tool_result":
        // A call that was never started still has a result.
        (this.#call ?? new Call(screen, { name: event.name, input: {} })).end(event);
        this.#call = undefined;
        return screen.wait("Working");
      case "network":
      case "published":
        return screen.print(...networkLines(event, screen.colours));
      case "check":
        screen.gap();
        screen.print(...checkLines(event, screen.colours));
        return screen.wait("Working");
      case "result":
        return this.#summarise(event);
    }
  }

  #progress({ step, detail }: EventOf<"progress">): void {
    const { screen } = this;
    const { dim } = screen.colours;
    if (step !== this.#step) screen.print(dim(`  ${step}`));
    this.#step = step;
    const rows = detail?.trim() ? [dim(`  │ ${brief(detail, screen.width - 4)}`)] : [];
    if (screen.isLive) screen.wait("Working", () => rows);
    else screen.print(...rows);
  }

  #say(kind: Prose["kind"], text: string): void {
    if (this.#prose?.kind !== kind) {
      this.#prose?.end();
      this.#prose = new Prose(this.screen, kind);
    }
    const prose = this.#prose;
    this.screen.wait(kind === "text" ? "Writing" : "Thinking", () => prose.preview());
    prose.add(text);
  }

  #endProse(): void {
    this.screen.rest();
    this.#prose?.end();
    this.#prose = undefined;
    this.#streamed = false;
  }

  #summarise(result: RunResult): void {
    const next: [string, string][] = [];
    const offer = (command: string, does: string): void =>
      void next.push([`sandbox-agent ${command} ${result.run_id}`, does]);
    if (this.#resumable && STOPPED_SHORT.has(result.status)) offer("resume", "go on from here");
    if (result.changed_files.length > 0) {
      offer("diff", "review the changes");
      if (this.#onCopy && !result.fix?.applied) offer("apply", "bring them home");
      else offer("undo", "take them back");
    }
    this.end();
    this.screen.reclaim();
    this.screen.gap();
    this.screen.print(...summaryLines(result, next, this.screen.colours));
  }
}
