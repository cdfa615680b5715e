import { BaseAnthropic } from "@anthropic-ai/sdk/client";
import { Messages } from "@anthropic-ai/sdk/resources/messages/messages";
import { Models } from "@anthropic-ai/sdk/resources/models";
import * as z from "zod";
import { type Adapter, lenientCount, type ModelSettings } from "./adapter.js";
import { type Dialect, messagesRequest, sealOf } from "./anthropic-request.js";
import { readMessagesStream } from "./anthropic-stream.js";
import { windowIn } from "./failures.js";
import { clientOptions } from "./transport.js";

const BEFORE_ADAPTIVE_THINKING = /claude-(3|[a-z]+-4(-[0-5])?(?!-\d\b))/;
/** Until the server says: every model since Claude 4 allows this much. */
const DEFAULT_MAX_TOKENS = 32_000;

const infoSchema = z.object({ max_input_tokens: lenientCount, max_tokens: lenientCount });

export function anthropicAdapter(settings: ModelSettings): Adapter {
  // Two resources rather than the whole client, which takes longer to load.
  const client = new BaseAnthropic({ ...clientOptions(settings), streamIdleTimeout: null });
  const messages = new Messages(client);
  const dialect: Dialect = {
    maxTokens: DEFAULT_MAX_TOKENS,
    thinking: !BEFORE_ADAPTIVE_THINKING.test(settings.model),
    caching: true,
    voidSeals: new Set(),
  };

  return {
    async lookUp(signal) {
      const info = infoSchema.parse(await new Models(client).retrieve(settings.model, null, { signal }));
      dialect.maxTokens = info.max_tokens || dialect.maxTokens;
      return { window: info.max_input_tokens || undefined };
    },

    async send(request, draft, options) {
      const body = messagesRequest(request, settings, dialect);
      const { data, response } = await messages.create(body, { signal: options.signal }).withResponse();
      draft.headers = response.headers;
      await readMessagesStream(data, draft, options);
    },

    adapt(message, request) {
      if (/signature|thinking.*(cannot be modified|block)/i.test(message)) {
        // The run was begun with another model or replayed. Without its old thinking it can go on.
        const seals = request.messages.flatMap(({ content }) =>
          content.flatMap((block) => sealOf(block) ?? []),
        );
        if (seals.every((seal) => dialect.voidSeals.has(seal))) return false;
        dialect.voidSeals = new Set(seals);
      } else if (dialect.thinking && /thinking|adaptive/i.test(message)) dialect.thinking = false;
      else if (dialect.caching && message.includes("cache_control")) dialect.caching = false;
      else {
        const allowed = allowedOutput(message);
        if (!allowed || allowed >= dialect.maxTokens) return false;
        dialect.maxTokens = allowed;
      }
      return true;
    },
  };
}

/** The limit that the message names or, where the output must fit in the window too, a quarter of that. */
function allowedOutput(message: string): number | undefined {
  if (!/max_(completion_)?tokens/.test(message)) return undefined;
  return Number(/max_tokens: \d+ > (\d+)/.exec(message)?.[1]) || Math.floor((windowIn(message) ?? 0) / 4);
}
