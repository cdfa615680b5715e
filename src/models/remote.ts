import { setTimeout as sleep } from "node:timers/promises";
import { RunError } from "../agent/errors.js";
import {
  addUsage,
  type Model,
  type ModelRequest,
  NO_USAGE,
  type Reply,
  type ReplyOptions,
} from "../agent/model.js";
import type { Adapter, Draft, ModelSettings } from "./adapter.js";
import { explain, type Failure, failureOf, rootCause, summarise } from "./failures.js";
import { settleCalls } from "./messages.js";
import { priceOf } from "./prices.js";
import { MAX_TRIES, retryDelay } from "./retry.js";

const LOOK_UP_DEADLINE_MS = 3000;
const BUSY = new Set([429, 503, 529]);
/** llama.cpp answers 500, and some servers 422, to a request that they cannot take. */
const REJECTED = new Set([400, 422, 500]);

/** What every provider shares: the optional look-up of limits, retries and the bill. */
export function remoteModel(settings: ModelSettings, loading: Promise<Adapter>): Model {
  let window: number | undefined;
  let reached = false;
  // Nothing waits for this, and many servers cannot answer it.
  loading
    .then(async (adapter) => {
      ({ window } = await adapter.lookUp(AbortSignal.timeout(LOOK_UP_DEADLINE_MS)));
    })
    .catch(() => {});

  async function reply(request: ModelRequest, options: ReplyOptions): Promise<Reply> {
    const bill = { usage: NO_USAGE };
    try {
      return await retrying(request, options, bill);
    } catch (error) {
      const { usage } = bill;
      if (Object.values(usage).some(Boolean))
        options.onAbandoned?.({ usage, cost_usd: await priceOf(settings.model, usage) });
      throw error;
    }
  }

  async function retrying(
    request: ModelRequest,
    options: ReplyOptions,
    bill: Pick<Reply, "usage">,
  ): Promise<Reply> {
    const { signal } = options;
    const adapter = await loading;
    for (let tries = 1; ; tries++) {
      const draft: Draft = { content: [], usage: NO_USAGE };
      const error = await tryOnce(adapter, request, draft, options);
      const usage = (bill.usage = addUsage(bill.usage, draft.usage));
      signal.throwIfAborted();
      const { stop_reason, stop_details, context_tokens } = draft;
      reached ||= draft.headers !== undefined;
      if (stop_reason) {
        const content = settleCalls(draft.content, request.messages);
        const cost_usd = await priceOf(settings.model, usage);
        return { content, stop_reason, stop_details, usage, cost_usd, context_tokens };
      }

      const failure = judge(error, draft, settings);
      reached ||= failure.status !== undefined;
      if (REJECTED.has(failure.status ?? 0) && tries < MAX_TRIES && adapter.adapt(failure.message, request))
        continue;
      const delay_ms = retryDelay(failure, tries, reached);
      if (delay_ms === undefined) throw explain(failure, settings, tries);
      if (BUSY.has(failure.status ?? 0)) settings.onBackoff?.(delay_ms);
      options.onProgress({ type: "retry", attempt: tries, delay_ms, reason: summarise(failure) });
      await sleep(delay_ms, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  return { id: settings.model, contextWindow: async () => window, reply };
}

/** Returns what went wrong, if anything did. */
async function tryOnce(
  adapter: Adapter,
  request: ModelRequest,
  draft: Draft,
  options: ReplyOptions,
): Promise<unknown> {
  options.signal.throwIfAborted();
  // A signal for this try alone, so that the SDK leaves no listener on the run's.
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  options.signal.addEventListener("abort", abort);
  try {
    await adapter.send(request, draft, { ...options, signal: controller.signal });
    return undefined;
  } catch (error) {
    return error;
  } finally {
    options.signal.removeEventListener("abort", abort);
  }
}

/** Describes a try that gave no whole reply, or throws when no other try could do better. */
function judge(error: unknown, { headers }: Draft, { server, prefix }: ModelSettings): Failure {
  const cause = rootCause(error);
  if (cause instanceof RunError) throw cause;
  const type = /^(text\/html|application\/json)/.exec(headers?.get("content-type") ?? "")?.[0];
  if (type)
    throw new RunError(
      "error",
      `The answer from ${server} was ${type}, not a stream. Check ${prefix}_BASE_URL.`,
    );
  return { headers, ...failureOf(error ?? "the stream ended early") };
}
