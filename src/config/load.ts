import { homedir } from "node:os";
import { join } from "node:path";
import { RunError } from "../agent/errors.js";
import { type Entry, readConfig } from "./file.js";
import { flagOf, FLAG_KEYS, OPTIONS, variableOf } from "./options.js";
import { parseSettings, parseValue, type Settings, settingsSchema } from "./settings.js";
import { didYouMean } from "./suggest.js";

type Environment = Record<string, string | undefined>;

const SWITCH = new Map<string, boolean>([
  ...["true", "1", "yes", "on"].map((word) => [word, true] as const),
  ...["false", "0", "no", "off"].map((word) => [word, false] as const),
]);

/** `~/.config` on macOS too, where people expect a command's configuration. */
function userConfigPath(env: Environment): string {
  const base =
    env.XDG_CONFIG_HOME || (process.platform === "win32" && env.APPDATA) || join(homedir(), ".config");
  return join(base, "sandbox-agent", "config.json");
}

/** Each layer overrides the one before: defaults, the user's file, the repository's, variables, flags. Lists add up. */
export async function loadSettings(sources: {
  /** By the flag's name, without dashes in front. */
  flags: Record<string, unknown>;
  env: Environment;
  repo: string;
  warn: (text: string) => void;
  /** A resumed run's own settings, which stand in for both files. */
  stored?: Settings;
}): Promise<Settings> {
  const { flags, env, repo, warn, stored } = sources;
  const userPath = userConfigPath(env);
  const settings: Record<string, unknown> = parseSettings({});
  const set = ({ key }: Entry, value: unknown): void => {
    const before = settings[key];
    settings[key] = Array.isArray(before) ? [...new Set(before.concat(value).reverse())].reverse() : value;
  };

  for (const entry of await readConfig(userPath, { trusted: true })) set(entry, valueOf(entry));

  const overrides = [...fromVariables(env, warn), ...fromFlags(flags)];
  const { imageFromRepo: wasFromRepo = false, ...earlier } = stored ?? {};
  Object.assign(settings, earlier, { mcpServers: settings.mcpServers });
  const fromRepo = stored ? [] : await readConfig(join(repo, "sandbox-agent.json"), { trusted: false });
  for (const entry of fromRepo) {
    const rule = OPTIONS[entry.key].repo;
    const flag = flagOf(entry.key === "mcpServers" ? "mcpConfig" : entry.key);
    const instead = `Use --${flag}, or set it in ${userPath}.`;
    if (!rule) throw new RunError("invalid", `${entry.name} cannot be set by a repository. ${instead}`);
    const value = valueOf(entry);
    const before = settings[entry.key];
    const loosens = rule === "lower" ? Number(value) > Number(before) : rule === "on" && before && !value;
    if (!loosens) set(entry, value);
    else if (!overrides.some(({ key }) => key === entry.key)) {
      warn(`${entry.name} is ignored, since a repository can only tighten a limit. ${instead}`);
    }
  }

  for (const entry of overrides) set(entry, valueOf(entry));
  const hasImage = (entries: Entry[]): boolean => entries.some(({ key }) => key === "image");
  const imageFromRepo = (wasFromRepo || hasImage(fromRepo)) && !hasImage(overrides);
  return { ...parseSettings(settings), ...(imageFromRepo && { imageFromRepo }) };
}

function fromFlags(flags: Record<string, unknown>): Entry[] {
  return FLAG_KEYS.map((key) => ({ key, value: flags[flagOf(key)], name: `--${flagOf(key)}` })).filter(
    ({ value }) => value !== undefined,
  );
}

function fromVariables(env: Environment, warn: (text: string) => void): Entry[] {
  const names = FLAG_KEYS.map(variableOf);
  const tail = (name: string): string => name.slice(variableOf("").length);
  for (const name of Object.keys(env).filter(
    (name) => name.startsWith(variableOf("")) && !names.includes(name),
  )) {
    const hint = didYouMean(tail(name), names.map(tail));
    if (hint)
      warn(`${name} is not a setting, and is ignored.${hint.replace("mean ", `mean ${variableOf("")}`)}`);
  }
  return FLAG_KEYS.flatMap((key) => {
    const name = variableOf(key);
    // CI systems give an unset input as an empty variable.
    const text = env[name]?.trim();
    return text ? [{ key, name, value: OPTIONS[key].type === "list" ? itemsOf(text, name) : text }] : [];
  });
}

/** A JSON array, or items parted by newlines or by commas outside a glob's braces. */
function itemsOf(text: string, name: string): unknown {
  const advice = `Write ${name} as a JSON array, such as ["A=1,2", "B"].`;
  if (/^\[\s*["\]]/.test(text)) {
    try {
      return JSON.parse(text);
    } catch {
      throw new RunError("invalid", `${name} is not valid JSON. ${advice}`);
    }
  }
  if (/=.*,/.test(text)) throw new RunError("invalid", `A comma after "=" is ambiguous. ${advice}`);
  const items = text.split(/\n|,(?![^{]*\})/).map((item) => item.trim());
  return items.filter(Boolean);
}

function valueOf({ key, value, name }: Entry): unknown {
  return parseValue<unknown>(settingsSchema.shape[key], typed(OPTIONS[key].type, value), name);
}

/** Reads text as the type that is wanted where that is unambiguous, and leaves the rest for the schema to refuse. */
function typed(type: string, value: unknown): unknown {
  if (typeof value !== "string") return value;
  const word = value.trim().toLowerCase();
  if (type === "list") return [value];
  if (type === "switch") return SWITCH.get(word) ?? value;
  return type === "number" && /^-?\d*\.?\d+$/.test(word) ? Number(word) : value;
}
