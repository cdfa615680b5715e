import * as z from "zod";

const textSchema = z.object({ type: z.literal("text"), text: z.string() });

const toolCallSchema = z.object({
  type: z.literal("tool_call"),
  id: z.string(),
  name: z.string(),
  input: z.unknown(),
});

export const replyBlockSchema = z.discriminatedUnion("type", [
  textSchema,
  toolCallSchema,
  z.object({ type: z.literal("thinking"), text: z.string(), signature: z.string() }),
  // A block that only its provider understands, such as redacted thinking. It goes back unchanged.
  z.object({ type: z.literal("opaque"), block: z.record(z.string(), z.unknown()) }),
]);

export const toolResultSchema = z.object({
  type: z.literal("tool_result"),
  /** The id of the call that this answers. */
  id: z.string(),
  text: z.string(),
  is_error: z.boolean(),
  image: z
    .object({
      media_type: z.enum(["image/png", "image/jpeg", "image/gif", "image/webp"]),
      base64: z.string(),
    })
    .optional(),
});

export type Text = z.infer<typeof textSchema>;
export type ToolCall = z.infer<typeof toolCallSchema>;
export type ToolResult = z.infer<typeof toolResultSchema>;
export type ReplyBlock = z.infer<typeof replyBlockSchema>;

export type Message =
  { role: "user"; content: (Text | ToolResult)[] } | { role: "assistant"; content: ReplyBlock[] };

export function textOf(content: readonly ReplyBlock[]): string {
  return content
    .flatMap((block) => (block.type === "text" ? [block.text] : []))
    .join("")
    .trim();
}

export function callsOf(content: readonly ReplyBlock[]): ToolCall[] {
  return content.filter((block) => block.type === "tool_call");
}
