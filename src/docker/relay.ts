import type { Watch } from "../backend/watch.js";
import type { Channel, Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import type { Engine } from "./engine.js";

export async function openRelay(
  _engine: Engine,
  _sandbox: Sandbox,
  _spec: SandboxSpec,
  _watch: Watch,
): Promise<Channel> {
  throw new Error("There is no relay.");
}
