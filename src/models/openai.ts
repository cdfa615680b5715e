import { type APIError, OpenAI } from "openai";
import * as z from "zod";
import { type Adapter, lenientCount, type ModelSettings } from "./adapter.js";
import { chatRequest } from "./openai-request.js";
import { readChatStream } from "./openai-stream.js";
import { variable } from "./settings.js";
import { clientOptions } from "./transport.js";

/** OpenAI and Ollama give no window. vLLM, OpenRouter and llama.cpp each have a field for it. */
const listSchema = z.array(
  z.object({
    id: z.string(),
    max_model_len: lenientCount,
    context_length: lenientCount,
    meta: z.object({ n_ctx: lenientCount }).nullish(),
  }),
);

class Client extends OpenAI {
  /** The SDK drops an error that is not under an `error` key, and some servers send theirs bare. */
  protected override makeStatusError(
    status: number,
    body: object | undefined,
    message: string | undefined,
    headers: Headers,
  ): APIError {
    const wrapped = typeof body === "object" && "error" in body ? body : { error: body };
    return super.makeStatusError(status, wrapped, message, headers);
  }
}

export function openaiAdapter(settings: ModelSettings): Adapter {
  // The SDK insists on a key, which local servers ignore.
  const client = new Client({ ...clientOptions(settings), apiKey: variable("OPENAI_API_KEY") ?? "none" });
  const dialect = { usage: true, images: true };

  return {
    async lookUp(signal) {
      const models = listSchema.catch([]).parse((await client.models.list({ signal })).data);
      // llama.cpp serves its one model under any name.
      const model = models.length === 1 ? models[0] : models.find(({ id }) => id === settings.model);
      return { window: model?.max_model_len || model?.context_length || model?.meta?.n_ctx || undefined };
    },

    async send(request, draft, options) {
      const body = chatRequest(request, settings, dialect);
      const { data, response } = await client.chat.completions
        .create(body, { signal: options.signal })
        .withResponse();
      draft.headers = response.headers;
      await readChatStream(data, draft, options);
    },

    adapt(message) {
      if (dialect.usage && message.includes("stream_options")) dialect.usage = false;
      else if (dialect.images && /image|multimodal|\bvision/i.test(message)) dialect.images = false;
      else return false;
      return true;
    },
  };
}
