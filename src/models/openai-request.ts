import type {
  ChatCompletionContentPart,
  ChatCompletionCreateParamsStreaming,
  ChatCompletionMessageParam,
} from "openai/resources/chat/completions";
import { callsOf, type ReplyBlock, type Text, textOf, type ToolResult } from "../agent/conversation.js";
import type { ModelRequest } from "../agent/model.js";
import { type ModelSettings, REASONING_FIELD } from "./adapter.js";
import { acceptable, inputObject, resultText } from "./messages.js";
import { wellFormedJson } from "./transport.js";

export function chatRequest(
  { system, tools, messages }: ModelRequest,
  { model, effort }: ModelSettings,
  dialect: { usage: boolean; images: boolean },
): ChatCompletionCreateParamsStreaming {
  const history = acceptable(messages, (block) => block.type !== "opaque").flatMap((message) =>
    message.role === "assistant"
      ? assistantMessage(message.content)
      : userMessages(message.content, dialect.images),
  );
  return {
    model,
    stream: true,
    ...(dialect.usage && { stream_options: { include_usage: true } }),
    ...(effort && { reasoning_effort: effort }),
    ...(tools.length > 0 && {
      tools: tools.map(({ name, description, input_schema }) => ({
        type: "function",
        function: { name, description, parameters: input_schema },
      })),
    }),
    messages: /\S/.test(system) ? [{ role: "system", content: system }, ...history] : history,
  };
}

function assistantMessage(content: readonly ReplyBlock[]): ChatCompletionMessageParam {
  const calls = callsOf(content).map(({ id, name, input }) => ({
    id,
    type: "function" as const,
    function: { name, arguments: wellFormedJson(JSON.stringify(inputObject(input))) },
  }));
  // Models that reason between calls need it back, in the field that it came in.
  const reasoning = content.flatMap((block) =>
    block.type === "thinking" && block.signature.startsWith(REASONING_FIELD)
      ? [[block.signature.slice(REASONING_FIELD.length), block.text] as const]
      : [],
  );
  return {
    ...Object.fromEntries(reasoning),
    role: "assistant",
    content: textOf(content),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
}

/** A tool message has neither an error flag nor images: the first goes in its text, the second after it. */
function userMessages(
  content: readonly (Text | ToolResult)[],
  withImages: boolean,
): ChatCompletionMessageParam[] {
  const results = content.filter((block) => block.type === "tool_result");
  const messages = results.map((result): ChatCompletionMessageParam => {
    const mark = result.is_error && !/^error\b/i.test(result.text) ? "Error: " : "";
    const note = result.image && !withImages ? "\n(This model cannot be shown images.)" : "";
    return { role: "tool", tool_call_id: result.id, content: mark + resultText(result) + note };
  });
  const images = results.flatMap(({ id, image }): ChatCompletionContentPart[] =>
    image && withImages
      ? [
          { type: "text", text: `The image from call ${id}:` },
          { type: "image_url", image_url: { url: `data:${image.media_type};base64,${image.base64}` } },
        ]
      : [],
  );
  const texts = content.filter((block) => block.type === "text");
  if (images.length > 0) messages.push({ role: "user", content: [...images, ...texts] });
  else if (texts.length > 0)
    messages.push({ role: "user", content: texts.map(({ text }) => text).join("\n\n") });
  return messages;
}
