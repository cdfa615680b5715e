import type { Duplex } from "node:stream";
import { messageOf, RunError } from "../agent/errors.js";
import type { Backend } from "../backend/backend.js";
import type { Watch } from "../backend/watch.js";
import type { Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import { extraAuthorities } from "./certificates.js";
import { Decisions } from "./decisions.js";
import { Outbound } from "./outbound.js";
import { type NetworkSettings, type Plan, planNetwork } from "./plan.js";
import { type Rule, registryRules } from "./policy.js";
import { PublishedPort } from "./ports.js";
import { authorityVariables, mirrorVariables, PROXY_VARIABLES, provision } from "./provision.js";
import { imageRegistries, mirrorUrls } from "./registries.js";
import { relayBase } from "./relay-image.js";
import { Tunnel } from "./tunnel.js";
import { hasUpstream, upstreamFor } from "./upstream.js";
import { NO_SETTINGS, readUserSettings, thisMachine, type UserSettings } from "./user-settings.js";

export interface NetworkOptions extends Watch {
  backend: Backend;
  settings: NetworkSettings;
  /** The values of `--env`, which may name a mirror. */
  env?: Readonly<Record<string, string>>;
  /**
   * The image whose package managers say which registries are allowed: one that the repository did not choose and
   * that its code has never run in. Without it, they are those of a stock Debian and of this machine's npm.
   */
  trustedImage?: string;
  /** Asks whether a host that is not on the list may be reached. Without it, none may. */
  askHost?(host: string, withdrawn: AbortSignal): Promise<boolean>;
}

/** The network of one sandbox. */
export interface Network {
  /** What the sandbox must be started with. */
  readonly spec: Pick<SandboxSpec, "network" | "relay" | "env">;
  /** For the system prompt, one sentence each. */
  readonly facts: readonly string[];
  /** Starts the tunnel. No command that may need it runs before this settles. */
  attach(sandbox: Sandbox, spec: SandboxSpec): Promise<void>;
  /** What the model should hear about since the last call, such as refusals. One sentence each. */
  takeNotes(): string[];
  /** Takes the registries away, and cuts open connections. The hosts and ports that the user named stay. */
  restrict(): void;
  close(): Promise<void>;
}

export async function createNetwork(options: NetworkOptions): Promise<Network> {
  const machine = thisMachine();
  const offline = options.settings.network === "none";
  const user = offline ? NO_SETTINGS : await readUserSettings(machine, options.env);
  const extraCa = offline ? [] : await extraAuthorities(user.caFiles, machine.root);
  const network = new SandboxNetwork(options, user, extraCa);
  try {
    for (const port of network.published) await port.listen();
  } catch (error) {
    await network.close();
    throw error;
  }
  return network;
}

class SandboxNetwork implements Network {
  readonly spec: Network["spec"];
  readonly published: PublishedPort[];
  private plan: Plan;
  private readonly decisions: Decisions;
  private readonly closed = new AbortController();
  private readonly watch: Watch;
  private tunnel: Promise<Tunnel> | undefined;
  private learning: Promise<unknown> | undefined;
  private outbound: Outbound | undefined;

  constructor(
    private readonly options: NetworkOptions,
    private readonly user: UserSettings,
    private readonly extraCa: readonly string[],
  ) {
    const { settings, signal } = options;
    // Nothing may follow a run's result.
    const emit: Watch["emit"] = (event) => (this.closed.signal.aborted ? undefined : options.emit(event));
    this.watch = { emit, signal: AbortSignal.any([signal, this.closed.signal]) };
    this.decisions = new Decisions(emit);
    this.plan = planNetwork(settings, mirrorUrls(user.mirrors), hasUpstream(user));
    const { proxied, publish, forward } = this.plan;
    this.published = publish.map((pair) => new PublishedPort(pair, (port) => this.connect(port)));
    this.spec = {
      network: settings.network === "full" ? "full" : "none",
      relay: proxied || publish.length + forward.length > 0,
      env: {
        ...(proxied && PROXY_VARIABLES),
        ...mirrorVariables(user.mirrors),
        ...authorityVariables(extraCa),
      },
    };
  }

  get facts(): readonly string[] {
    return this.plan.facts;
  }

  async attach(sandbox: Sandbox, spec: SandboxSpec): Promise<void> {
    this.announce();
    if (this.spec.relay) {
      this.tunnel = this.openTunnel(sandbox, spec);
      await this.tunnel;
    }
    await provision(sandbox, this.user.mirrors, this.extraCa, this.watch.signal);
  }

  takeNotes(): string[] {
    return this.decisions.takeNotes();
  }

  restrict(): void {
    if (this.plan.mode === "full") throw new Error("An open network cannot be restricted.");
    const { settings } = this.options;
    const network = this.plan.proxied && settings.allowHost.length > 0 ? "hosts" : "none";
    this.plan = planNetwork({ ...settings, network }, [], false);
    this.outbound?.narrow(this.plan);
  }

  async close(): Promise<void> {
    this.closed.abort(new Error("The network is closed."));
    for (const port of this.published) port.close();
    this.outbound?.close();
    await Promise.allSettled([this.tunnel?.then((tunnel) => tunnel.close()), this.learning]);
  }

  private announce(): void {
    const { emit } = this.watch;
    const { network, allowHost } = this.options.settings;
    if (network === "none" && allowHost.length > 0) {
      emit({ type: "notice", level: "warning", text: "--allow-host has no effect with --network none." });
    }
    for (const { pair, hostPort } of this.published) {
      emit({ type: "published", port: pair.sandbox, url: `http://127.0.0.1:${hostPort}` });
    }
  }

  private async connect(port: number): Promise<Duplex> {
    if (!this.tunnel) throw new Error("The sandbox has not started.");
    return (await this.tunnel).connect(port);
  }

  private async openTunnel(sandbox: Sandbox, spec: SandboxSpec): Promise<Tunnel> {
    const { options, user } = this;
    this.outbound = new Outbound(this.plan, this.decisions, this.extraCa, {
      upstreamFor: (target, secure) => upstreamFor(user, target, secure),
      learn: () => this.learn(spec),
      askHost: async (host) => options.askHost?.(host, this.watch.signal) ?? false,
    });
    const listeners = this.outbound.listeners();
    let tunnel: Tunnel | undefined;
    try {
      tunnel = new Tunnel(await options.backend.openRelay(sandbox, spec, this.watch), listeners);
      await tunnel.ready;
    } catch (cause) {
      await tunnel?.close();
      for (const signal of [this.watch.signal, sandbox.lost]) signal.throwIfAborted();
      const advice = "With --network none, and no ports, a run needs no relay.";
      throw new RunError("error", `The network relay did not start: ${messageOf(cause)}\n${advice}`, {
        cause,
      });
    }
    sandbox.lost.addEventListener("abort", () => void this.close(), { once: true });
    const lost = spec.network === "full" ? "proxy and ports are" : "network is";
    void tunnel.ended.then((reason) =>
      this.decisions.warn(
        `The network relay stopped (${reason}), so the sandbox's ${lost} closed from now on.`,
      ),
    );
    return tunnel;
  }

  private learn(spec: SandboxSpec): Promise<Rule[]> {
    const image = this.options.trustedImage ?? relayBase();
    const rules = imageRegistries(this.options.backend, { ...spec, image }, this.watch).then(
      registryRules,
      (error: unknown) => {
        this.decisions.warn(
          `The registries of ${image} are not allowed, since it could not be asked: ${messageOf(error)}`,
        );
        return [];
      },
    );
    this.learning = rules;
    return rules;
  }
}
