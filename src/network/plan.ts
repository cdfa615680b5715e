import { mayBeOpen } from "../backend/reach.js";
import { type PortPair, PROXY_PORT, parseHostRule } from "../config/network.js";
import type { Settings } from "../config/settings.js";
import { isLoopback } from "./addresses.js";
import { type Rule, registryRules } from "./policy.js";
import { type Ports, planPorts } from "./ports.js";
import { DEFAULT_REGISTRIES } from "./registries.js";

export type NetworkSettings = Pick<Settings, "network" | "allowHost" | "forward" | "publish"> &
  Partial<Pick<Settings, "backend" | "acceptOpenNetwork">>;

/** A setting of `--network`, or `hosts`: those of `--allow-host` and no registry. */
export type Mode = Settings["network"] | "hosts";

const MAX_NAMED = 20;

/** What one sandbox's network is to be. */
export interface Plan extends Ports {
  mode: Mode;
  /** Whether the sandbox's web traffic goes through our proxy. */
  proxied: boolean;
  rules: Rule[];
  facts: string[];
}

/** `upstream` says whether the user's own traffic needs a proxy, without which even an open network leads nowhere. */
export function planNetwork(
  settings: Omit<NetworkSettings, "network"> & { network: Mode },
  mirrors: readonly string[],
  upstream: boolean,
): Plan {
  const { network: mode, allowHost } = settings;
  const { publish, forward } = planPorts(settings);
  const named = (mode === "none" ? [] : allowHost).flatMap((text) => parseHostRule(text) ?? []);
  const registries = mode === "none" || mode === "hosts" ? [] : [...mirrors, ...DEFAULT_REGISTRIES];
  const rules = [
    ...named.map((rule) => ({ ...rule, why: "named by --allow-host" })),
    ...registryRules(registries),
  ];

  // Tools skip the proxy for localhost, so an allowed port of the host's own must be there in the sandbox.
  for (const { host, port } of rules) {
    if (!port || !isLoopback(host) || port === PROXY_PORT) continue;
    if ([...publish, ...forward].some(({ sandbox }) => sandbox === port)) continue;
    forward.push({ host: port, sandbox: port, pinned: false });
  }

  const proxied = mode === "full" ? upstream : mode !== "none";
  return {
    mode,
    publish,
    forward,
    proxied,
    rules,
    facts: [reach(mode, allowHost, mayBeOpen(settings)), ...portFacts(publish, forward)],
  };
}

function reach(mode: Mode, allowHost: readonly string[], onTrust: boolean): string {
  if (mode === "none") return onTrust ? "Do not use the network." : "There is no network.";
  if (mode === "full") return "The network is open.";
  const places = [
    ...(mode === "packages" ? ["package registries (npm, PyPI, crates.io, Go, apt)"] : []),
    ...allowHost.slice(0, MAX_NAMED),
    ...(allowHost.length > MAX_NAMED ? [`${allowHost.length - MAX_NAMED} more hosts`] : []),
  ];
  if (onTrust) return `Use the network only for ${places.join(", ")}, through the proxy in HTTPS_PROXY.`;
  return `The network reaches only ${places.join(", ")}, through the proxy in HTTPS_PROXY; there is no DNS, and localhost works as usual.`;
}

function portFacts(publish: readonly PortPair[], forward: readonly PortPair[]): string[] {
  return [
    ...publish.map(
      ({ sandbox }) =>
        `The user can open a server that you leave running on localhost:${sandbox}, so use that port.`,
    ),
    ...forward.map(
      ({ host, sandbox }) => `localhost:${sandbox} leads to port ${host} of the user's machine.`,
    ),
  ];
}
