import { randomUUID } from "node:crypto";
import { callsOf, type Message, type ReplyBlock, type ToolResult } from "../agent/conversation.js";

const MAX_ECHOED_CHARS = 2000;
const NO_REPLY = { type: "text", text: "(no reply)" } as const;
const CONTINUE: Message = { role: "user", content: [{ type: "text", text: "Continue." }] };

/**
 * Makes a history one that every server accepts: roles alternate, it ends with the user, and nothing is blank.
 * No repair depends on what follows it, so each request extends the last, and caches and signatures hold.
 */
export function acceptable(messages: readonly Message[], keep: (block: ReplyBlock) => boolean): Message[] {
  const result: Message[] = [];
  for (const message of messages) {
    const last = result.at(-1);
    if (message.role === "assistant") {
      if (last?.role !== "user") result.push(CONTINUE);
      const content = message.content.filter((block) => !isBlank(block) && keep(block));
      const final = content.at(-1)?.type;
      result.push({
        role: "assistant",
        content: final === "text" || final === "tool_call" ? content : [...content, NO_REPLY],
      });
      continue;
    }
    const earlier = last?.role === "user" ? last.content : [];
    const blocks = [...earlier, ...message.content.filter((block) => !isBlank(block))];
    if (blocks.length === 0) continue;
    if (last?.role === "user") result.pop();
    const resultsFirst = blocks.toSorted((a, b) => Number(a.type === "text") - Number(b.type === "text"));
    result.push({ role: "user", content: resultsFirst });
  }
  return result.at(-1)?.role === "user" ? result : [...result, CONTINUE];
}

export function resultText({ text, is_error }: ToolResult): string {
  if (/\S/.test(text)) return text;
  return is_error ? "(failed with no output)" : "(no output)";
}

/** Servers take only an object as a call's input, so anything else that the model wrote goes back inside one. */
export function inputObject(input: unknown): object {
  if (typeof input === "object" && input !== null && !Array.isArray(input)) return input;
  const text = typeof input === "string" ? input : JSON.stringify(input ?? null);
  return { invalid_input: text.slice(0, MAX_ECHOED_CHARS) };
}

/** Parses each call's input, and replaces an id that is missing, repeated or not portable. */
export function settleCalls(content: readonly ReplyBlock[], history: readonly Message[]): ReplyBlock[] {
  const earlier = history.flatMap((message) =>
    message.role === "assistant" ? callsOf(message.content) : [],
  );
  const used = new Set(earlier.map((call) => call.id));
  return content.map((block) => {
    if (block.type !== "tool_call") return block;
    const usable = /^[\w-]{1,40}$/.test(block.id) && !used.has(block.id);
    const id = usable ? block.id : `call_${randomUUID().replaceAll("-", "")}`;
    used.add(id);
    return { ...block, id, name: block.name || "unnamed", input: parseInput(String(block.input)) };
  });
}

/** Cut or broken JSON stays a string, which no tool's schema accepts. */
function parseInput(json: string): unknown {
  try {
    return JSON.parse(json.trim() || "{}");
  } catch {
    return json;
  }
}

function isBlank(block: ReplyBlock | ToolResult): boolean {
  return block.type === "text" && !/\S/.test(block.text);
}
