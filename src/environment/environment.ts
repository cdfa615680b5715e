import type { Backend } from "../backend/backend.js";
import type { Image } from "../backend/images.js";
import type { Watch } from "../backend/watch.js";
import type { Settings } from "../config/settings.js";
import { resolveVariables } from "../config/variables.js";
import { quote } from "../sandbox/quote.js";
import type { Mount, Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import type { Shell } from "../sandbox/shell.js";
import type { Workspace } from "../workspace/workspace.js";
import { runStep } from "./step.js";

export interface EnvironmentOptions extends Watch {
  backend: Backend;
  settings: Settings;
  /** The user's folder, unless the project is in the image. */
  repo?: string;
  workspace: Workspace;
  /** The run's own folder. */
  stateDir: string;
  /** Starts a further sandbox, with the run's limits, variables and network, and no mounts unless given. */
  launch(spec: Partial<SandboxSpec> & { image: string }): Promise<Sandbox>;
}

/** What a project needs in order to run: an image, and what `--setup` installs. */
export interface Environment {
  /** The image for a new sandbox. After `setUp`, it has what the setup installed outside the workspace. */
  readonly image: Image;
  readonly mounts: readonly Mount[];
  readonly env: Readonly<Record<string, string>>;
  /** For the system prompt, one sentence each. */
  readonly facts: readonly string[];
  /** Runs or restores the setup. `online` settles when the network is ready. */
  setUp(sandbox: Sandbox, shell: Shell, online: () => Promise<void>): Promise<void>;
  /** Called when the sandbox is gone. */
  close(): Promise<void>;
}

export async function prepareEnvironment(options: EnvironmentOptions): Promise<Environment> {
  const image = await options.backend.images.ensure(options.settings.image, options);
  const { setup } = options.settings;
  return {
    image,
    mounts: [],
    env: {},
    facts: setup ? [`This setup command has been run already: ${setup}`] : [],
    async setUp(sandbox, shell, online) {
      if (!setup) return;
      await online();
      const { secrets } = resolveVariables(options.settings, process.env);
      const advice = "The model was not called. Correct --setup and run again.";
      await runStep(shell, setup, {
        ...options,
        secrets,
        title: "Running the setup",
        name: "The setup",
        advice,
      });
      await shell.run(`cd ${quote(sandbox.root)}`, { onOutput: () => {} });
    },
    close: async () => {},
  };
}
