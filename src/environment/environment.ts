import { clipLine } from "../agent/clip.js";
import { type Image, localImages } from "../backend/images.js";
import type { Mount, Sandbox } from "../sandbox/sandbox.js";
import type { Shell } from "../sandbox/shell.js";
import type { Cache } from "./cache.js";
import { chooseImage } from "./image.js";
import type { EnvironmentOptions } from "./options.js";
import type { Setup } from "./setup.js";
import { raiseShields, type Shields } from "./shields.js";

export type { EnvironmentOptions };

/** What a project needs in order to run: an image, and what `--setup` installs. */
export interface Environment {
  /** The image for a new sandbox. After `setUp`, it has what the setup installed outside the workspace. */
  readonly image: Image;
  /** The image before any of the repository's code ran, unless the repository chose it. */
  readonly trustedImage: string | undefined;
  readonly mounts: readonly Mount[];
  /** After `setUp`, it has what the setup exported. */
  readonly env: Readonly<Record<string, string>>;
  /** For the system prompt, one sentence each. */
  readonly facts: readonly string[];
  /** Runs or restores the setup. `online` settles when the network is ready. */
  setUp(sandbox: Sandbox, shell: Shell, online: () => Promise<void>): Promise<void>;
  /** Called when the sandbox is gone. */
  close(): Promise<void>;
}

export async function prepareEnvironment(options: EnvironmentOptions): Promise<Environment> {
  const { backend, settings, workspace } = options;
  const { images } = backend;
  let cache: Cache | undefined;
  let shields: Shields | undefined;
  let setup: Setup | undefined;
  async function close(): Promise<void> {
    await Promise.all([cache?.close(), shields?.close()]);
  }
  try {
    const base = await chooseImage(images, options);
    let { image } = base;
    if (settings.systemPackage.length > 0) {
      cache = new (await import("./cache.js")).Cache(localImages(images, "--system-package"), options);
      image = await (await import("./system-packages.js")).withSystemPackages(base, cache, options);
    }
    // A setup starts from nothing, so that what it leaves is the same on every machine.
    if (workspace.hostDir)
      shields = await raiseShields(workspace.hostDir, { ...options, seed: !settings.setup });
    const facts = [...(shields?.facts ?? [])];
    if (settings.setup) {
      cache ??= images.local && new (await import("./cache.js")).Cache(images.local, options);
      setup = new (await import("./setup.js")).Setup(image, cache, options);
      await setup.lookUp();
      facts.push(
        `This setup has been run already, and its variables are set: ${clipLine(settings.setup, 500)}`,
      );
    }
    return {
      get image() {
        return setup?.image ?? image;
      },
      get env() {
        return setup?.env ?? {};
      },
      trustedImage: base.trusted,
      mounts: shields?.mounts ?? [],
      facts,
      setUp: async (...given) => setup?.apply(...given),
      close,
    };
  } catch (error) {
    await close().catch(() => {});
    throw error;
  }
}
