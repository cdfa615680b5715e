import { messageOf, RunError } from "../agent/errors.js";
import type { ModelOptions, ModelSettings } from "./adapter.js";

const DEFAULT_MODEL = "claude-opus-5-6";

const IDLE_VARIABLE = "SANDBOX_AGENT_MODEL_IDLE_SECONDS";
const DEFAULT_IDLE_SECONDS = 300;
const MAX_IDLE_SECONDS = 86_400;

/** Reads a variable as both SDKs do: trimmed, and unset when empty. */
export function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

export async function settingsOf(options: ModelOptions): Promise<ModelSettings> {
  const { provider } = options;
  const prefix = provider.toUpperCase();
  const model = options.model || (provider === "anthropic" ? DEFAULT_MODEL : undefined);
  if (!model) throw invalid(`--provider ${provider} has no default model. Name one with --model.`);
  const host = hostIn(`${prefix}_BASE_URL`);
  if (provider === "anthropic") await demandAnthropicCredentials();
  else if (!hasKey("OPENAI_API_KEY") && !host) {
    throw invalid(
      "No API key was found. Set OPENAI_API_KEY, or set OPENAI_BASE_URL to a server that needs none.",
    );
  }
  const server = host ?? (provider === "anthropic" ? "the Anthropic API" : "the OpenAI API");
  return {
    ...options,
    model,
    prefix,
    server,
    customServer: host !== undefined,
    idleMs: idleSeconds() * 1000,
  };
}

async function demandAnthropicCredentials(): Promise<void> {
  if (hasKey("ANTHROPIC_API_KEY") || hasKey("ANTHROPIC_AUTH_TOKEN")) return;
  const { loadConfig } = await import("@anthropic-ai/sdk/core/credentials");
  const profile = await loadConfig().catch((error: unknown) => {
    throw invalid(
      `The Anthropic profile cannot be used: ${messageOf(error)}. Mend it, or set ANTHROPIC_API_KEY.`,
    );
  });
  if (!profile) {
    throw invalid(
      "No API key was found. Set ANTHROPIC_API_KEY (to anything, for a local server that needs none).",
    );
  }
}

function hasKey(name: string): boolean {
  const key = variable(name);
  // Checked here because the error for a bad header would quote the key.
  if (key && /[^ -~]/.test(key))
    throw invalid(`${name} holds a line break or a character that is not ASCII. Copy the key again.`);
  return key !== undefined;
}

function hostIn(name: string): string | undefined {
  const value = variable(name);
  if (!value) return undefined;
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw invalid(`${name} must be an http:// or https:// address with no user name or password in it.`);
  }
  return url.host;
}

function idleSeconds(): number {
  const seconds = Number(variable(IDLE_VARIABLE) ?? DEFAULT_IDLE_SECONDS);
  if (seconds > 0 && seconds <= MAX_IDLE_SECONDS) return seconds;
  throw invalid(`${IDLE_VARIABLE} must be a number of seconds above 0 and at most ${MAX_IDLE_SECONDS}.`);
}

function invalid(message: string): RunError {
  return new RunError("invalid", message);
}
