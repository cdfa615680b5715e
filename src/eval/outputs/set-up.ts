import type { Manifest } from "../records.js";

export interface Difference {
  name: string;
  a: string;
  b: string;
}

/** All that bears on a batch's outcome, by name, as text. Its shards agree in all of it. */
export function setUpOf(manifest: Manifest): Map<string, string> {
  const { agent, model, attempts, selection, settings, versions } = manifest;
  const all = {
    "sandbox-agent": versions["sandbox-agent"],
    agent,
    model,
    tasks: `${selection.count} (${selection.digest.slice(0, 16)})`,
    attempts,
    ...settings,
  };
  const given = Object.entries(all).map(([name, value]): [string, string] => [
    name,
    typeof value === "string" ? value : JSON.stringify(value ?? null),
  ]);
  return new Map(given.filter(([, text]) => !["null", "[]", "{}"].includes(text)));
}

export function differences(first: Manifest, second: Manifest): Difference[] {
  const [a, b] = [setUpOf(first), setUpOf(second)];
  return [...new Set([...a.keys(), ...b.keys()])]
    .map((name) => ({ name, a: a.get(name) ?? "not set", b: b.get(name) ?? "not set" }))
    .filter(({ a, b }) => a !== b);
}
