import { readFile } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { Redactor } from "../agent/redactor.js";
import { mayBeOpen, reportedNetwork } from "../backend/reach.js";
import { flagOf } from "../config/options.js";
import { nameOf, resolveVariables } from "../config/variables.js";
import { VERSION } from "../package.js";
import { digestOf, digestOfBytes } from "./digest.js";
import type { BatchOptions } from "./options.js";
import type { Plan } from "./plan.js";
import { withoutCredentials } from "./projects/git.js";
import { BATCH_VERSION, type Manifest } from "./records.js";
import type { BatchSettings } from "./settings.js";

const MAX_NAMED = 5;

export async function manifestOf(
  plan: Plan,
  options: BatchOptions,
  batchSettings: BatchSettings,
  model: string,
): Promise<Manifest> {
  return {
    version: BATCH_VERSION,
    created_at: new Date().toISOString(),
    source: plan.source,
    format: plan.format,
    agent: options.agent,
    model,
    attempts: options.attempts,
    shard: options.shard,
    // Through JSON, so that it compares equal to what is read back.
    settings: JSON.parse(JSON.stringify(await recorded(batchSettings, plan, options))),
    versions: { "sandbox-agent": VERSION, node: process.versions.node },
    tasks: plan.tasks.map(({ id, digest }) => ({ id, digest })),
    selection: plan.selection,
  };
}

/** What bears on the outcome, named one by one so that no later setting can carry a secret in. */
async function recorded(
  { settings, given }: BatchSettings,
  { ownSettings }: Plan,
  { checkTimeout }: BatchOptions,
): Promise<Manifest["settings"]> {
  const { provider, effort, maxTurns, maxCost, commandTimeout, pids, runtime, image, systemPackage } =
    settings;
  const { env, secrets } = resolveVariables(settings, process.env);
  const open = Object.entries(env).filter(([name]) => !Object.hasOwn(secrets, name));
  const outranked = (["network", "timeout", "memory", "cpus"] as const).map((key) => {
    const ownValues = !given.includes(key) && ownSettings.has(key);
    return [key, ownValues ? `the task's, else ${settings[key]}` : settings[key]];
  });
  return {
    provider,
    effort,
    maxTurns,
    maxCost,
    commandTimeout,
    checkTimeout,
    ...Object.fromEntries(outranked),
    ...(mayBeOpen(settings) && { network: reportedNetwork(settings) }),
    pids,
    runtime,
    image,
    systemPackage,
    setup: settings.setup && withoutCredentials(new Redactor(secrets).text(settings.setup)),
    allowHost: settings.allowHost,
    forward: settings.forward,
    reveal: settings.reveal,
    dockerfile: await contentOf(settings.dockerfile),
    replay: await contentOf(settings.replay),
    mcpConfig: await Promise.all(settings.mcpConfig.map(contentOf)),
    env:
      open.length > 0
        ? `${open
            .map(([name]) => name)
            .sort()
            .join(", ")} (values ${digestOf(Object.fromEntries(open)).slice(0, 8)})`
        : undefined,
    secret: settings.secret.map(nameOf).sort(),
  };
}

async function contentOf(path: string | undefined): Promise<string | undefined> {
  return (
    path &&
    readFile(path).then(
      (bytes) => `content ${digestOfBytes(bytes).slice(0, 12)}`,
      () => path,
    )
  );
}

/** How a batch differs from the one in its folder. A task with nothing graded may change: that is how it is mended. */
export function differences(before: Manifest, now: Manifest, graded: ReadonlySet<string>): string[] {
  const flags = ({ agent, model, attempts, shard, settings }: Manifest): Record<string, unknown> => ({
    agent,
    model: before.agent === now.agent ? model : undefined,
    attempts,
    shard: shard ? `${shard.index}/${shard.count}` : undefined,
    ...settings,
  });
  const [was, is] = [flags(before), flags(now)];
  const found = Object.keys({ ...was, ...is })
    .filter((key) => !isDeepStrictEqual(orNothing(was[key]), orNothing(is[key])))
    .map((key) => `--${flagOf(key)} was ${shown(was[key])} and is now ${shown(is[key])}`);

  const digests = new Map(before.tasks.map(({ id, digest }) => [id, digest]));
  const ids = new Set(now.tasks.map(({ id }) => id));
  const groups: [string, Manifest["tasks"]][] = [
    ["added", now.tasks.filter(({ id }) => !digests.has(id))],
    ["left out", before.tasks.filter(({ id }) => !ids.has(id))],
    ["changed", now.tasks.filter(({ id, digest }) => graded.has(id) && digests.get(id) !== digest)],
  ];
  for (const [how, tasks] of groups.filter(([, tasks]) => tasks.length > 0)) {
    const named = tasks.slice(0, MAX_NAMED).map(({ id }) => id);
    const more = tasks.length > MAX_NAMED ? ` and ${tasks.length - MAX_NAMED} more` : "";
    found.push(`tasks ${how}: ${named.join(", ")}${more}`);
  }
  return found;
}

/** So that a list that a later release adds does not count as a change. */
function orNothing(value: unknown): unknown {
  return Array.isArray(value) && value.length === 0 ? undefined : value;
}

function shown(value: unknown): string {
  if (orNothing(value) === undefined) return "not set";
  return (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 200);
}
