import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { STAND_IN } from "./bootstrap.js";
import { Daemon } from "./daemon.js";
import { ENGINE_FOLDER } from "./names.js";
import { imagesAreReady, type Provided, prepareImages } from "./prepare.js";
import { install, lock, say } from "./system.js";

const LONGEST_WAIT_S = 3600;

/**
 * Starts the private engine, or shares the one that another invocation started; the last to leave stops it.
 * Each holds `users` shared while its command runs, and `control` while it starts or stops the engine.
 */
export async function withPrivateEngine<T>(
  signal: AbortSignal,
  use: (provided: Provided) => Promise<T>,
): Promise<T> {
  mkdirSync(ENGINE_FOLDER, { recursive: true });
  const daemon = new Daemon(realpathSync(ENGINE_FOLDER));
  const [control, users] = [join(ENGINE_FOLDER, "control.lock"), join(ENGINE_FOLDER, "users.lock")];
  const base = process.env.SANDBOX_AGENT_BASE_IMAGE || STAND_IN;

  async function take(path: string, mode: "shared" | "exclusive"): Promise<() => void> {
    const free = await lock(path, mode, 0, signal);
    if (!free) say("waiting for another invocation that is using the private engine");
    const release = free ?? (await lock(path, mode, LONGEST_WAIT_S, signal));
    if (!release)
      throw new Error(`Another invocation has held ${path} for an hour. Stop it, then run this again.`);
    return release;
  }

  async function isUnused(): Promise<boolean> {
    const release = await lock(users, "exclusive", 0);
    release?.();
    return release !== undefined;
  }

  async function start(): Promise<Provided["engine"]> {
    const shared = (await isUnused()) ? undefined : await daemon.connect();
    if (shared && (await imagesAreReady(shared, base, signal))) return shared;
    (await take(users, "exclusive"))();

    await install({ "docker.io": "dockerd", iproute2: "ip", iptables: "iptables" }, signal);
    // From Debian 13 the client is a package of its own.
    await install({ "docker-cli": "docker" }, signal);
    const engine = await daemon.restart("isolated", signal);
    if (await imagesAreReady(engine, base, signal)) return engine;
    await prepareImages(
      { engine: await daemon.restart("machine", signal), signal, canPull: false, network: "host" },
      base,
    );
    return daemon.restart("isolated", signal);
  }

  let releaseControl: (() => void) | undefined = await take(control, "exclusive");
  let leave: (() => void) | undefined;
  try {
    const engine = await start();
    leave = await take(users, "shared");
    releaseControl();
    releaseControl = undefined;
    return await use({ engine, base });
  } finally {
    leave?.();
    // Whoever holds control for longer is starting up, and will stop the engine in their turn.
    releaseControl ??= await lock(control, "exclusive", 10);
    if (releaseControl && (await isUnused())) await daemon.stop();
    releaseControl?.();
  }
}
