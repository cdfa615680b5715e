import { messageOf, RunError } from "../agent/errors.js";
import { type Backend, MountsRefused } from "../backend/backend.js";
import type { Image } from "../backend/images.js";
import type { Watch } from "../backend/watch.js";
import type { Settings } from "../config/settings.js";
import { prepareEnvironment } from "../environment/environment.js";
import { debug } from "../log.js";
import { createNetwork, type Network } from "../network/network.js";
import { markLive } from "../runs/live.js";
import type { Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import { Shell } from "../sandbox/shell.js";
import { openWorkspace, type Source, type Workspace } from "../workspace/workspace.js";

export interface StationOptions extends Watch {
  backend: Backend;
  settings: Settings;
  source: Source;
  runId: string;
  stateDir: string;
  /** The values of `--env` and `--secret`. */
  env: Readonly<Record<string, string>>;
  /** `launch` will not be called, so no image need be saved for it. */
  soleSandbox?: boolean;
  askHost?(host: string): Promise<boolean>;
}

/** A sandbox that is ready for work: the project is in it, its network is coming up and its setup has run. */
export interface Station {
  readonly sandbox: Sandbox;
  readonly shell: Shell;
  readonly workspace: Workspace;
  readonly network: Network;
  readonly image: Image;
  /** For the system prompt, one sentence each. */
  readonly facts: readonly string[];
  /** Settles when the network is ready. */
  online(): Promise<void>;
  /** Starts another sandbox with this one's image, limits, variables and network, and no mounts. */
  launch(spec?: Partial<SandboxSpec>): Promise<Sandbox>;
  close(): Promise<void>;
}

export async function openStation(options: StationOptions): Promise<Station> {
  if (!options.backend.canMount) return open(options, "stream");
  try {
    return await open(options, "bind");
  } catch (error) {
    if (!(error instanceof MountsRefused)) throw error;
    debug("mounts refused", { reason: error.message });
    const text =
      "The engine cannot see this folder, so the project is sent to it and the changes are brought back.";
    options.emit({ type: "notice", level: "info", text });
    return open(options, "stream").catch((again: unknown) => {
      throw again instanceof MountsRefused ? new RunError("error", again.message) : again;
    });
  }
}

async function open(options: StationOptions, transfer: "bind" | "stream"): Promise<Station> {
  const { backend, settings, source, runId, signal } = options;
  const owned: { close(): Promise<void> }[] = [];
  const own = <Part extends (typeof owned)[number]>(part: Part): Part => {
    owned.push(part);
    return part;
  };
  async function close(): Promise<void> {
    for (const part of owned.splice(0).reverse()) {
      await part.close().catch((error: unknown) => debug("not closed", { reason: messageOf(error) }));
    }
  }

  try {
    const live = markLive(runId);
    own({ close: async () => live.release() });
    const { secretFiles, reveal } = settings;
    const workspace = own(await openWorkspace({ ...options, transfer, secretFiles, reveal }));
    const specFor = (network: Network, spec: Partial<SandboxSpec> & { image: string }): SandboxSpec => ({
      runId,
      root: workspace.root,
      user: workspace.owner,
      mounts: [],
      memoryBytes: settings.memory,
      cpus: settings.cpus,
      pids: settings.pids,
      runtime: settings.runtime,
      ...network.spec,
      ...spec,
      env: { ...network.spec.env, ...spec.env, ...options.env },
    });

    async function launch(
      wanted: Partial<SandboxSpec> & { image: string },
      trustedImage?: string,
    ): Promise<Sandbox> {
      const network = own(
        await createNetwork({ ...options, trustedImage, settings: { ...settings, publish: [] } }),
      );
      const spec = specFor(network, wanted);
      const sandbox = own(await backend.start(spec, options));
      await network.attach(sandbox, spec);
      return { ...sandbox, close: () => closeBoth(network, sandbox) };
    }

    const repo = source.kind === "image" ? undefined : source.repo;
    const environment = own(await prepareEnvironment({ ...options, repo, workspace, launch }));
    const network = own(await createNetwork({ ...options, trustedImage: environment.trustedImage }));
    const spec = specFor(network, {
      image: environment.image.name,
      mounts: [...workspace.mounts, ...environment.mounts],
      env: { ...workspace.env, ...environment.env },
    });
    signal.throwIfAborted();
    const sandbox = await backend.start(spec, options);
    own({ close: () => closeBoth(network, sandbox) });
    await workspace.attach(sandbox);
    const shell = await Shell.start(sandbox, signal);
    workspace.followJobs(() => shell.jobs.running().length > 0);
    const attached = network.attach(sandbox, spec);
    // Whoever needs the network first hears of a failure.
    attached.catch(() => {});
    const online = (): Promise<void> => attached;
    await environment.setUp(sandbox, shell, online);
    return {
      sandbox,
      shell,
      workspace,
      network,
      image: environment.image,
      get facts() {
        return [...network.facts, ...workspace.facts, ...environment.facts];
      },
      online,
      launch: (more = {}) =>
        launch(
          { image: environment.image.name, ...more, env: { ...environment.env, ...more.env } },
          environment.trustedImage,
        ),
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Together, so that the sandbox's end is not mistaken for the relay's failure. */
async function closeBoth(network: Network, sandbox: Sandbox): Promise<void> {
  await Promise.all([network.close(), sandbox.close()]);
}
