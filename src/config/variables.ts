import { RunError } from "../agent/errors.js";
import type { Settings } from "./settings.js";

/** Redacting anything shorter would garble ordinary text. */
const MIN_SECRET = 6;
const KEYS = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"];

export interface Variables {
  /** What the sandbox is given. */
  env: Record<string, string>;
  /** What is redacted: the values of `--secret`, and the model's keys, in case a file holds one. */
  secrets: Record<string, string>;
}

/** Gives `--env` and `--secret` their values. */
export function resolveVariables(
  settings: Pick<Settings, "env" | "secret" | "provider">,
  host: Record<string, string | undefined>,
): Variables {
  const keys = KEYS.map((name) => [name, host[name] ?? ""] as const).filter(
    ([, value]) => value.length >= 20,
  );
  const ownKeys = keys.filter(([name]) => name.startsWith(settings.provider.toUpperCase()));

  function resolve(flag: string, given: string): [string, string] {
    const name = nameOf(given);
    const value = name === given ? host[name] : given.slice(name.length + 1);
    const refuse = (why: string): RunError => new RunError("invalid", `${flag} ${name}: ${why}`);
    if (typeof value !== "string") throw refuse(`there is no such variable. Set it, or write ${name}=VALUE.`);
    if (ownKeys.some(([, key]) => value.includes(key))) {
      throw refuse(
        "this is the model's key, which never enters the sandbox. Give the project a key of its own.",
      );
    }
    if (flag === "--secret" && value.length < MIN_SECRET) {
      throw refuse(`a value of under ${MIN_SECRET} characters cannot be redacted. Pass it with --env.`);
    }
    return [name, value];
  }

  const secrets = latest(settings.secret).map((given) => resolve("--secret", given));
  return {
    env: Object.fromEntries([...latest(settings.env).map((given) => resolve("--env", given)), ...secrets]),
    secrets: Object.fromEntries([...keys, ...secrets]),
  };
}

export function nameOf(variable: string): string {
  return variable.split("=", 1)[0] ?? "";
}

function latest(variables: readonly string[]): string[] {
  return [...new Map(variables.map((variable) => [nameOf(variable), variable])).values()];
}
