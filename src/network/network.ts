import type { Backend } from "../backend/backend.js";
import type { Watch } from "../backend/watch.js";
import type { Settings } from "../config/settings.js";
import type { Sandbox, SandboxSpec } from "../sandbox/sandbox.js";

export interface NetworkOptions extends Watch {
  backend: Backend;
  settings: Pick<Settings, "network" | "allowHost" | "forward" | "publish">;
  /** Asks whether a host that is not on the list may be reached. Without it, none may. */
  askHost?(host: string): Promise<boolean>;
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
  close(): Promise<void>;
}

export async function createNetwork({ settings }: NetworkOptions): Promise<Network> {
  const full = settings.network === "full";
  return {
    spec: { network: full ? "full" : "none", relay: false, env: {} },
    facts: [full ? "The network is open." : "There is no network."],
    attach: async () => {},
    takeNotes: () => [],
    close: async () => {},
  };
}
