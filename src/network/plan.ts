import { type PortPair, PROXY_PORT, parseHostRule } from "../config/network.js";
import type { Settings } from "../config/settings.js";
import { isLoopback } from "./addresses.js";
import { type Rule, registryRules } from "./policy.js";
import { type Ports, planPorts } from "./ports.js";
import { DEFAULT_REGISTRIES } from "./registries.js";

export type NetworkSettings = Pick<Settings, "network" | "allowHost" | "forward" | "publish">;

/** What one sandbox's network is to be. */
export interface Plan extends Ports {
  mode: Settings["network"];
  /** Whether the sandbox's web traffic goes through our proxy. */
  proxied: boolean;
  rules: Rule[];
  facts: string[];
}

/** `upstream` says whether the user's own traffic needs a proxy, without which even an open network leads nowhere. */
export function planNetwork(settings: NetworkSettings, mirrors: readonly string[], upstream: boolean): Plan {
  const { network, allowHost } = settings;
  const { publish, forward } = planPorts(settings);
  const allowed = allowHost.flatMap((text) => parseHostRule(text) ?? []);
  const rules =
    network === "none"
      ? []
      : [
          ...allowed.map((rule) => ({ ...rule, why: "named by --allow-host" })),
          ...registryRules([...mirrors, ...DEFAULT_REGISTRIES]),
        ];

  // Tools skip the proxy for localhost, so an allowed port of the host's own must be there in the sandbox.
  for (const { host, port } of rules) {
    if (!port || !isLoopback(host) || port === PROXY_PORT) continue;
    if ([...publish, ...forward].some(({ sandbox }) => sandbox === port)) continue;
    forward.push({ host: port, sandbox: port, pinned: false });
  }

  const proxied = network === "packages" || (network === "full" && upstream);
  return {
    mode: network,
    publish,
    forward,
    proxied,
    rules,
    facts: [reach(settings), ...portFacts(publish, forward)],
  };
}

function reach({ network, allowHost }: NetworkSettings): string {
  if (network === "none") return "There is no network.";
  if (network === "full") return "The network is open.";
  const more =
    allowHost.length > 0 ? ` and ${allowHost.slice(0, 20).join(", ")}${allowHost[20] ? "…" : ""}` : "";
  return (
    `The network reaches only package registries (npm, PyPI, crates.io, Go, apt)${more}, ` +
    "through the proxy in HTTPS_PROXY; there is no DNS, and localhost works as usual."
  );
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
