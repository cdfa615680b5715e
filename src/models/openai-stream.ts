import * as z from "zod";
import { callsOf, type Text, type ToolCall } from "../agent/conversation.js";
import type { ReplyOptions } from "../agent/model.js";
import { type Draft, lenientCount as count, lenientText as text, REASONING_FIELD } from "./adapter.js";

const STOP_REASONS = new Map([
  ["stop", "end_turn"],
  ["eos", "end_turn"],
  ["tool_calls", "end_turn"],
  ["length", "max_tokens"],
  ["model_length", "model_context_window_exceeded"],
  ["content_filter", "refusal"],
]);

const callDeltaSchema = z.object({
  index: count,
  id: text,
  function: z.object({ name: text, arguments: z.unknown().optional() }).nullish(),
});

const usageSchema = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  prompt_tokens_details: z.object({ cached_tokens: count }).nullish(),
});

const deltaSchema = z.object({
  content: text,
  refusal: text,
  reasoning_content: text,
  reasoning: text,
  tool_calls: z.array(callDeltaSchema).nullish(),
});

const chunkSchema = z.object({
  choices: z.array(z.object({ delta: deltaSchema.nullish(), finish_reason: text })).nullish(),
  usage: usageSchema.nullish(),
});

export async function readChatStream(
  chunks: AsyncIterable<unknown>,
  draft: Draft,
  options: ReplyOptions,
): Promise<void> {
  const calls = new Map<number | undefined, ToolCall>();
  const thinking = { type: "thinking" as const, text: "", signature: "" };
  const answer: Text = { type: "text", text: "" };

  function write(block: Text | typeof thinking, added: string): void {
    if (!added) return;
    if (!block.text) draft.content.push(block);
    block.text += added;
    options.onProgress({ type: `${block.type}_delta`, text: added });
  }

  function extendCall({ index, id, function: part }: z.infer<typeof callDeltaSchema>): void {
    let call = calls.get(index);
    // Some servers number every call 0, or not at all, and tell them apart by id alone.
    if (!call || (id && part?.name && call.id !== id)) {
      call = { type: "tool_call", id, name: "", input: "" };
      calls.set(index, call);
      draft.content.push(call);
    }
    call.name ||= part?.name ?? "";
    const json = part?.arguments ?? "";
    call.input = String(call.input) + (typeof json === "string" ? json : JSON.stringify(json));
  }

  for await (const chunk of chunks) {
    const { choices, usage } = chunkSchema.parse(chunk);
    if (usage) bill(draft, usage);
    const { delta, finish_reason } = choices?.[0] ?? {};
    if (delta) {
      const field = delta.reasoning_content ? "reasoning_content" : "reasoning";
      if (delta[field]) thinking.signature = REASONING_FIELD + field;
      write(thinking, delta[field]);
      write(answer, delta.content);
      delta.tool_calls?.forEach(extendCall);
      if (delta.refusal) draft.stop_details = (draft.stop_details ?? "") + delta.refusal;
    }
    if (finish_reason) draft.stop_reason = stopReason(finish_reason, draft);
  }
}

function stopReason(finish: string, { content, stop_details }: Draft): string {
  const reason = stop_details ? "refusal" : (STOP_REASONS.get(finish) ?? finish);
  // The calls decide, since some servers say "stop" after making them.
  return reason === "end_turn" && callsOf(content).length > 0 ? "tool_use" : reason;
}

function bill(draft: Draft, usage: z.infer<typeof usageSchema>): void {
  const { prompt_tokens: prompt = 0, completion_tokens: output = 0 } = usage;
  const cached = Math.min(usage.prompt_tokens_details?.cached_tokens ?? 0, prompt);
  draft.usage = {
    input_tokens: prompt - cached,
    output_tokens: output,
    cache_read_tokens: cached,
    cache_write_tokens: 0,
  };
  draft.context_tokens = prompt > 0 ? prompt + output : undefined;
}
