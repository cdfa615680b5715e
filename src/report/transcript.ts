import { clip } from "../agent/clip.js";
import type { ReplyBlock, ToolCall, ToolResult } from "../agent/conversation.js";
import { messageOf } from "../agent/errors.js";
import type { EventOf, RunEvent } from "../agent/events.js";
import { formatPlan } from "../agent/plan.js";
import { brief, cost, counted, time, tokens } from "../text/format.js";
import { hunksView } from "./diff.js";
import { type Content, type Html, html } from "./html.js";
import { badge, empty } from "./parts.js";

const MAX_TEXT = 20_000;
const MAX_IMAGE = 1_000_000;
const MAX_EVENTS = 5000;
/** The argument that says what a call is about, the first that it has. */
const SUBJECTS = ["command", "pattern", "path", "action"];

/** What can be read of a damaged journal is shown, and then what is wrong with it. */
export async function* transcriptView(events: AsyncIterable<RunEvent>): AsyncGenerator<Html> {
  const waiting = new Map<string, ToolCall>();
  function* unanswered(): Generator<Html> {
    for (const call of waiting.values()) yield callView(call);
    waiting.clear();
  }
  let shown = 0;
  try {
    for await (const event of events) {
      if (event.type === "reply" || event.type === "message") yield* unanswered();
      if (event.type === "reply") {
        for (const block of event.content) if (block.type === "tool_call") waiting.set(block.id, block);
      }
      const view =
        event.type === "tool_result"
          ? callView(waiting.get(event.id) ?? { name: event.name, input: {} }, event)
          : eventView(event);
      if (event.type === "tool_result") waiting.delete(event.id);
      if (view && ++shown <= MAX_EVENTS) yield view;
    }
    yield* unanswered();
    if (shown > MAX_EVENTS) yield aside(`The journal has ${counted(shown - MAX_EVENTS, "more event")}.`);
    if (shown === 0) yield empty("No model was asked.");
  } catch (error) {
    yield aside(messageOf(error), "warn");
  }
}

function eventView(event: RunEvent): Html | undefined {
  switch (event.type) {
    case "prompt":
      return folded("System prompt", counted(event.tools.length, "tool"), event.system);
    case "message":
      return html`<div class="message"><h3>${event.from === "user" ? "Task" : "sandbox-agent"}</h3>${prose(event.text)}</div>`;
    case "reply": {
      const spent = [`${tokens(event.usage.output_tokens)} tokens out`];
      if (event.cost_usd !== null) spent.push(cost(event.cost_usd));
      if (!["tool_use", "end_turn"].includes(event.stop_reason)) spent.push(event.stop_reason);
      return html`<h3 class="turn">Turn ${event.turn}<span>${spent.join(" · ")}</span></h3>${event.content.map(blockView)}`;
    }
    case "plan":
      return folded("Plan", "", formatPlan(event.steps));
    case "compacted":
      return folded("History compacted", `from ${tokens(event.tokens_before)} tokens`, event.text);
    case "notice":
      return aside(event.text, event.level === "warning" ? "warn" : "");
    case "retry":
      return aside(`The model was asked again: ${event.reason}`, "warn");
    case "network":
      return event.allowed
        ? undefined
        : aside(`Refused ${event.host}:${event.port}. ${event.reason}`, "warn");
    case "check":
      return checkView(event);
    default:
      return undefined;
  }
}

function blockView(block: ReplyBlock): Content {
  if (!("text" in block) || block.text.trim() === "") return undefined;
  if (block.type === "text") return prose(block.text);
  return html`<details class="thinking"><summary>Thinking</summary>${prose(block.text)}</details>`;
}

function callView({ name, input }: Pick<ToolCall, "name" | "input">, result?: EventOf<"tool_result">): Html {
  const fields: [string, unknown][] =
    typeof input === "object" && input ? Object.entries(input) : [["input", input]];
  const textOf = (value: unknown): string =>
    typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  const subject = SUBJECTS.map((key) => fields.find(([field]) => field === key)).find(Boolean);
  const heading = subject ? brief(textOf(subject[1]), 200) : "";
  // An edit's diff says all that its arguments do.
  const rest = result?.diff ? [] : fields.filter((field) => field !== subject || field[1] !== heading);
  return html`<details class="block"${name !== "read_file" && html` open`}>
<summary><b>${brief(name, 80)}</b><code>${heading}</code><span class="meta">${result?.is_error && badge("bad", "failed")} ${result ? time(result.duration_ms) : "no result"}</span></summary>
${rest.map(([key, value]) => html`<div class="argument"><span>${brief(key, 80)}</span>${output(clip(textOf(value), MAX_TEXT))}</div>`)}
${result?.diff ? hunksView(clip(result.diff, MAX_TEXT)) : result?.text && output(clip(result.text, MAX_TEXT))}
${result?.image && imageView(result.image)}
</details>`;
}

function imageView({ media_type, base64 }: NonNullable<ToolResult["image"]>): Html {
  if (base64.length > MAX_IMAGE) return output("[… a large image left out …]");
  return html`<img alt="The image that the tool gave" src="data:${media_type};base64,${base64}">`;
}

function checkView({ command, phase, passed, timed_out, duration_ms, output: text }: EventOf<"check">): Html {
  const outcome = passed ? badge("good", "passed") : badge("bad", timed_out ? "timed out" : "failed");
  return html`<details class="block" open>
<summary><b>check ${phase}</b><code>${brief(command, 200)}</code><span class="meta">${outcome} ${time(duration_ms)}</span></summary>
${output(clip(text, MAX_TEXT))}</details>`;
}

function folded(title: string, note: string, text: string): Html {
  return html`<details class="block"><summary><b>${title}</b><span class="meta">${note}</span></summary>${output(clip(text, MAX_TEXT))}</details>`;
}

function aside(text: string, tone = ""): Html {
  return html`<p class="aside ${tone}">${clip(text, MAX_TEXT)}</p>`;
}

export function output(text: string): Html {
  // The parser drops a first newline, which must not be the text's own.
  return html`<pre>\n${text}</pre>`;
}

/** Of Markdown, only code and bold are shown as such, so no text can become a link or an image. */
export function prose(text: string): Html {
  const pieces = clip(text.trim(), MAX_TEXT).split(/^```[^\n]*\n?/m);
  const inline = (part: string, index: number): Content => {
    if (index % 2 === 0) return part;
    return part.startsWith("`") ? html`<code>${part.slice(1, -1)}</code>` : html`<b>${part.slice(2, -2)}</b>`;
  };
  const blocks = pieces.map((piece, index) => {
    if (index % 2 === 1) return output(piece);
    const parts = piece.trim().split(/(`[^`\n]+`|(?<!\S)\*\*\w[^*\n]*\*\*)/);
    return piece.trim() && html`<p>${parts.map(inline)}</p>`;
  });
  return html`<div class="prose">${blocks}</div>`;
}
