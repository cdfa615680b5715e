import type { Agent } from "./agent.js";
import { compact, learnWindow, windowOf } from "./compaction.js";
import { PromptTooLong, RunError } from "./errors.js";
import type { Budget } from "./limits.js";
import type { ModelProgress, Reply } from "./model.js";
import { CHARS_PER_TOKEN, estimateRequest, imageLoad } from "./tokens.js";

const FULL = 0.8;
const MAX_OVERFLOWS = 4;

/** No one result may take more than a sixth of the window. */
export function maxResultLength(agent: Agent): number {
  return Math.min(60_000, Math.floor((windowOf(agent) * CHARS_PER_TOKEN) / 6));
}

/** Takes one turn, compacting first if the window is nearly full, and again if the server finds it so. */
export async function askWithinWindow(agent: Agent, budget: Budget, signal: AbortSignal): Promise<Reply> {
  const { history } = agent;
  const checkLimits = (): void => {
    signal.throwIfAborted();
    budget.check();
  };
  for (let overflows = 0; overflows < MAX_OVERFLOWS; overflows++) {
    checkLimits();
    // Not before the first turn: there is nothing to compact, and the question would delay it.
    if (history.turns > 0) await learnWindow(agent, signal);
    const load = Math.max(estimateRequest(history) / windowOf(agent), imageLoad(history.messages));
    if (overflows > 0 || load > FULL) {
      const compacted = await compact(agent, signal);
      if (!compacted && overflows > 0) break;
      checkLimits();
    }
    let stated: number | undefined;
    try {
      const reply = await ask(agent, signal);
      // This reply's results are clipped to it.
      await learnWindow(agent, signal);
      if (reply.stop_reason !== "model_context_window_exceeded") return reply;
    } catch (error) {
      if (!(error instanceof PromptTooLong)) throw error;
      stated = error.windowTokens;
    }
    // What was just refused does not fit, whatever the window was said to be.
    agent.window = Math.floor(Math.min(stated ?? Infinity, windowOf(agent), estimateRequest(history)));
  }
  throw new RunError(
    "limit",
    "The conversation does not fit the model's context window, even compacted. Shorten the task or use a model with a larger window.",
  );
}

async function ask({ model, history, emit, redactor }: Agent, signal: AbortSignal): Promise<Reply> {
  const turn = history.turns + 1;
  emit({ type: "turn_started", turn });
  // A secret can be split across deltas.
  const streams = { text_delta: redactor.stream(), thinking_delta: redactor.stream() };
  const onProgress = (progress: ModelProgress): void => {
    if (progress.type !== "retry")
      return emit({ ...progress, text: streams[progress.type].push(progress.text) });
    for (const stream of Object.values(streams)) stream.end();
    emit(progress);
  };
  const request = { system: "", tools: [], ...history.prompt, messages: history.messages };
  const reply = await model.reply(request, {
    signal,
    onProgress,
    onAbandoned: (bill) => emit({ type: "abandoned", ...bill }),
  });
  for (const type of ["thinking_delta", "text_delta"] as const) {
    const text = streams[type].end();
    if (text) emit({ type, text });
  }
  const firstUnpriced = history.priced && reply.cost_usd === null;
  emit({ type: "reply", turn, ...reply });
  if (firstUnpriced) {
    const text = `The cost of ${model.id} is unknown, so --max-cost cannot stop this run. --max-turns and --timeout can.`;
    emit({ type: "notice", level: "warning", text });
  }
  return reply;
}
