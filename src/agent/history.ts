import { callsOf, type Message, type Text, type ToolCall, type ToolResult } from "./conversation.js";
import type { EventOf, PlanStep, RunEvent } from "./events.js";
import { addUsage, NO_USAGE, type Usage } from "./model.js";

/** A reply that stopped for any other reason is paid for, but the model never sees it again. */
const KEPT = new Set(["tool_use", "end_turn", "stop_sequence", "max_tokens", "pause_turn"]);

/** All that the events so far add up to. A live run and a resumed one build it the same way. */
export class History {
  prompt: Pick<EventOf<"prompt">, "system" | "tools"> | undefined;
  messages: Message[] = [];
  turns = 0;
  usage: Usage = NO_USAGE;
  /** The cost of the replies whose price is known. */
  knownCost = 0;
  priced = true;
  /** The first and the latest thing that the user asked for. */
  task: string | undefined;
  latestRequest: string | undefined;
  plan: PlanStep[] = [];
  summary = "";
  cwd: string | undefined;
  /** The server's own count of tokens, and how many of the messages it covered. */
  measured: { tokens: number; messages: number } | undefined;
  /** The call that began and has no result yet. */
  running: string | undefined;

  private model: string | undefined;

  get cost(): number | null {
    return this.priced ? this.knownCost : null;
  }

  apply(event: RunEvent): void {
    switch (event.type) {
      case "run_started":
        if (event.model !== this.model) this.messages = withoutThinking(this.messages);
        this.model = event.model;
        break;
      case "prompt":
        this.prompt = { system: event.system, tools: event.tools };
        this.messages = withoutThinking(this.messages);
        break;
      case "message":
        if (event.from === "user") {
          this.task ??= event.text;
          this.latestRequest = event.text;
        }
        this.addToUserMessage({ type: "text", text: event.text });
        break;
      case "reply":
        this.running = undefined;
        this.addReply(event);
        break;
      case "abandoned":
        this.spend(event);
        break;
      case "tool_started":
        this.running = event.id;
        break;
      case "tool_result": {
        const { type, id, text, is_error, image } = event;
        this.running = undefined;
        this.addToUserMessage({ type, id, text, is_error, ...(image && { image }) });
        break;
      }
      case "compacted":
        this.compact(event);
        break;
      case "plan":
        this.plan = event.steps;
        break;
      case "directory_changed":
        this.cwd = event.cwd;
        break;
    }
  }

  /** The calls of the last reply that have no result. */
  unanswered(): ToolCall[] {
    const at = this.messages.findLastIndex((message) => message.role === "assistant");
    const reply = this.messages[at];
    if (reply?.role !== "assistant") return [];
    const answers = this.messages
      .slice(at + 1)
      .flatMap((message) => (message.role === "user" ? message.content : []));
    return callsOf(reply.content).filter(
      (call) => !answers.some((a) => a.type === "tool_result" && a.id === call.id),
    );
  }

  private addReply(reply: EventOf<"reply">): void {
    this.turns = reply.turn;
    this.spend(reply);
    if (!KEPT.has(reply.stop_reason)) return;
    this.messages.push({ role: "assistant", content: reply.content });
    if (reply.context_tokens)
      this.measured = { tokens: reply.context_tokens, messages: this.messages.length };
  }

  private compact(event: EventOf<"compacted">): void {
    this.spend(event);
    const kept = withoutThinking(this.messages.slice(this.messages.length - event.kept));
    this.messages = [{ role: "user", content: [{ type: "text", text: event.text }] }, ...kept];
    this.summary = event.summary;
    this.measured = undefined;
  }

  private spend({ usage, cost_usd }: { usage: Usage; cost_usd: number | null }): void {
    this.usage = addUsage(this.usage, usage);
    this.knownCost += cost_usd ?? 0;
    this.priced &&= cost_usd !== null;
  }

  private addToUserMessage(block: Text | ToolResult): void {
    const last = this.messages.at(-1);
    // Replaced rather than changed, since a model adapter may remember a message that it has seen.
    if (last?.role === "user")
      this.messages.splice(-1, 1, { role: "user", content: [...last.content, block] });
    else this.messages.push({ role: "user", content: [block] });
  }
}

/** A signature binds all before it, so thinking cannot follow a change of prompt or model, or a summary. */
function withoutThinking(messages: readonly Message[]): Message[] {
  return messages.map((message) =>
    message.role === "user"
      ? message
      : {
          ...message,
          content: message.content.filter(({ type }) => type === "text" || type === "tool_call"),
        },
  );
}
