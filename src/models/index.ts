import { messageOf, RunError } from "../agent/errors.js";
import { type Model, NO_USAGE } from "../agent/model.js";
import type { Adapter, ModelOptions, ModelSettings } from "./adapter.js";
import { explain, failureOf } from "./failures.js";
import { priceOf } from "./prices.js";
import { remoteModel } from "./remote.js";
import { settingsOf } from "./settings.js";

const CHECK_DEADLINE_MS = 10_000;

/** Fails at once on a set-up that cannot work. The SDK goes on loading while the caller starts its sandbox. */
export async function createModel(options: ModelOptions): Promise<Model> {
  const settings = await settingsOf(options);
  return remoteModel(settings, loadAdapter(settings));
}

export async function hasPrice(model: string): Promise<boolean> {
  return (await priceOf(model, { ...NO_USAGE, input_tokens: 1000 })) !== null;
}

/** Asks the server to describe the model, which costs nothing. */
export async function checkModel(options: ModelOptions): Promise<{ ok: boolean; detail: string }> {
  let settings: ModelSettings;
  try {
    settings = await settingsOf(options);
  } catch (error) {
    return { ok: false, detail: messageOf(error) };
  }
  const { model, server, customServer } = settings;
  try {
    const adapter = await loadAdapter(settings);
    const { window } = await adapter.lookUp(AbortSignal.timeout(CHECK_DEADLINE_MS));
    const size = window ? `, with a window of ${window.toLocaleString("en-GB")} tokens` : "";
    return { ok: true, detail: `${model} at ${server}${size}` };
  } catch (error) {
    if (error instanceof RunError) return { ok: false, detail: error.message };
    const failure = failureOf(error);
    if (failure.status === 404 && customServer) {
      return { ok: true, detail: `${server} answers, but does not say whether it serves ${model}` };
    }
    return { ok: false, detail: explain(failure, settings, 1).message };
  }
}

async function loadAdapter(settings: ModelSettings): Promise<Adapter> {
  return settings.provider === "anthropic"
    ? (await import("./anthropic.js")).anthropicAdapter(settings)
    : (await import("./openai.js")).openaiAdapter(settings);
}
