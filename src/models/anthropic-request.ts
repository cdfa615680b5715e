import type {
  ContentBlockParam,
  MessageCreateParamsStreaming,
  Tool,
} from "@anthropic-ai/sdk/resources/messages/messages";
import type { ReplyBlock, ToolResult } from "../agent/conversation.js";
import type { ModelRequest } from "../agent/model.js";
import { type ModelSettings, REASONING_FIELD } from "./adapter.js";
import { acceptable, inputObject, resultText } from "./messages.js";

/** What this model and server are known to accept. */
export interface Dialect {
  maxTokens: number;
  thinking: boolean;
  caching: boolean;
  /** The seals of thinking that the server has refused. */
  voidSeals: Set<string>;
}

/** What ties a block of thinking to the history in which it was made. */
export function sealOf(block: ReplyBlock | ToolResult): string | undefined {
  if (block.type === "thinking") return block.signature;
  return block.type === "opaque" && block.block.type === "redacted_thinking"
    ? String(block.block.data)
    : undefined;
}

export function messagesRequest(
  { system, tools, messages }: ModelRequest,
  { model, effort }: ModelSettings,
  dialect: Dialect,
): MessageCreateParamsStreaming {
  const cache = dialect.caching && { cache_control: { type: "ephemeral" as const } };
  const sendable = (block: ReplyBlock): boolean => {
    const seal = sealOf(block);
    return (
      seal === undefined || (seal !== "" && !seal.startsWith(REASONING_FIELD) && !dialect.voidSeals.has(seal))
    );
  };
  return {
    model,
    max_tokens: dialect.maxTokens,
    stream: true,
    ...cache,
    // Without `display`, what the model says between tool calls arrives empty.
    ...(dialect.thinking && { thinking: { type: "adaptive", display: "summarized" } }),
    ...(effort && { output_config: { effort } }),
    // Its own breakpoint keeps the tools and system prompt cached across compactions and runs.
    ...(/\S/.test(system) && { system: [{ type: "text", text: system, ...cache }] }),
    ...(tools.length > 0 && {
      tools: tools.map(({ name, description, input_schema }) => ({
        name,
        description,
        input_schema: input_schema as Tool.InputSchema,
      })),
    }),
    messages: acceptable(messages, sendable).map(({ role, content }) => ({
      role,
      content: content.map(wireBlock),
    })),
  };
}

function wireBlock(block: ReplyBlock | ToolResult): ContentBlockParam {
  switch (block.type) {
    case "text":
      return { type: "text", text: block.text };
    case "thinking":
      return { type: "thinking", thinking: block.text, signature: block.signature };
    case "opaque":
      return block.block as unknown as ContentBlockParam;
    case "tool_call":
      return { type: "tool_use", id: block.id, name: block.name, input: inputObject(block.input) };
    case "tool_result": {
      const { id, image, is_error } = block;
      const text = resultText(block);
      const source = image && { type: "base64" as const, media_type: image.media_type, data: image.base64 };
      return {
        type: "tool_result",
        tool_use_id: id,
        content: source
          ? [
              { type: "text", text },
              { type: "image", source },
            ]
          : text,
        ...(is_error && { is_error }),
      };
    }
  }
}
