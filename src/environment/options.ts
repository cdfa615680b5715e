import type { Backend } from "../backend/backend.js";
import type { Watch } from "../backend/watch.js";
import type { Settings } from "../config/settings.js";
import type { Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import type { Workspace } from "../workspace/workspace.js";

export interface EnvironmentOptions extends Watch {
  backend: Backend;
  settings: Settings;
  /** The user's folder, unless the project is in the image. */
  repo?: string;
  workspace: Workspace;
  /** The run's own folder. */
  stateDir: string;
  /** The values of `--env` and `--secret`. */
  env: Readonly<Record<string, string>>;
  /** No further sandbox will start from the environment's image, so a setup that is not cached needs none. */
  soleSandbox?: boolean;
  /** Starts a further sandbox, with the run's limits, variables and network, and no mounts unless given. */
  launch(spec: Partial<SandboxSpec> & { image: string }, trustedImage?: string): Promise<Sandbox>;
}
