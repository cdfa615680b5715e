import * as z from "zod";
import { type Message, replyBlockSchema } from "./conversation.js";

/** `input_tokens` leaves out the cached tokens, so the four counts add up to all that was billed. */
export const usageSchema = z.object({
  input_tokens: z.number(),
  output_tokens: z.number(),
  cache_read_tokens: z.number(),
  cache_write_tokens: z.number(),
});

export const replySchema = z.object({
  content: z.array(replyBlockSchema),
  /** In the Messages API's words. Other providers translate theirs. */
  stop_reason: z.string(),
  stop_details: z.string().optional(),
  /** What this reply was billed for, tries that failed mid-stream included. */
  usage: usageSchema,
  /** Null when the price is unknown. */
  cost_usd: z.number().nullable(),
  /** How much of the window the prompt and this reply fill, if the server said. */
  context_tokens: z.number().optional(),
});

export const toolSpecSchema = z.object({
  name: z.string(),
  description: z.string(),
  input_schema: z.record(z.string(), z.unknown()),
});

export const modelProgressSchemas = [
  z.object({ type: z.literal("text_delta"), text: z.string() }),
  z.object({ type: z.literal("thinking_delta"), text: z.string() }),
  // The deltas since the last try are void.
  z.object({ type: z.literal("retry"), attempt: z.number(), delay_ms: z.number(), reason: z.string() }),
] as const;

export type Usage = z.infer<typeof usageSchema>;
export type Reply = z.infer<typeof replySchema>;
export type ToolSpec = z.infer<typeof toolSpecSchema>;
export type ModelProgress = z.infer<(typeof modelProgressSchemas)[number]>;

export interface ModelRequest {
  system: string;
  tools: readonly ToolSpec[];
  messages: readonly Message[];
}

export interface ReplyOptions {
  signal: AbortSignal;
  onProgress(progress: ModelProgress): void;
  /** Called before `reply` throws, if tries that gave no whole reply were billed. */
  onAbandoned?(bill: Pick<Reply, "usage" | "cost_usd">): void;
}

export interface Model {
  readonly id: string;
  /** Its replies are fixed in advance, so it cannot be asked for a summary. */
  readonly scripted?: boolean;
  /** The size of the context window in tokens, if it can be learned. */
  contextWindow(signal: AbortSignal): Promise<number | undefined>;
  /** Retries what is worth retrying, then throws a `RunError`, a `PromptTooLong`, or the signal's reason. */
  reply(request: ModelRequest, options: ReplyOptions): Promise<Reply>;
}

export const NO_USAGE: Usage = {
  input_tokens: 0,
  output_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
};

export function addUsage(a: Usage, b: Usage): Usage {
  return {
    input_tokens: a.input_tokens + b.input_tokens,
    output_tokens: a.output_tokens + b.output_tokens,
    cache_read_tokens: a.cache_read_tokens + b.cache_read_tokens,
    cache_write_tokens: a.cache_write_tokens + b.cache_write_tokens,
  };
}
