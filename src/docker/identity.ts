import type { User } from "../sandbox/sandbox.js";
import type { Engine } from "./engine.js";

/**
 * Who to be in the container, so that files made in a bind mount belong to `owner` on the host.
 * `self` is the user who runs the orchestrator, and so a rootless engine. Such an engine can write as nobody else.
 */
export function mapUser(
  engine: Pick<Engine, "flavour" | "rootless">,
  owner: User,
  self: User,
): { user: User; usernsMode?: string } {
  if (!engine.rootless) return { user: owner };
  // Podman can show its user under their own ids. Root is here only as a client of another user's engine.
  if (engine.flavour === "podman" && self.uid !== 0) return { user: self, usernsMode: "keep-id" };
  // The engine's user is root inside, and every other id lands in their subordinate range.
  return { user: { uid: 0, gid: 0 } };
}
