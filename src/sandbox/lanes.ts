import { randomBytes } from "node:crypto";
import { killTree } from "./kill.js";
import type { Lane } from "./lane.js";
import { LanePool } from "./pool.js";
import { quote } from "./quote.js";
import type { Container, ExecOptions, ExecResult, Sandbox } from "./sandbox.js";

const DEFAULT_TIMEOUT_MS = 120_000;
const MAX_OUTPUT = 64 * 1024 * 1024;
const KILL_MS = 30_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const KILLED = 137;

/** Makes a sandbox of a container, by running `exec` over lanes. */
export function withLanes(container: Container, root: string): Sandbox {
  const pool = new LanePool(container);
  return {
    id: container.id,
    root,
    lost: pool.lost,
    async open(argv) {
      const channel = await container.open(argv);
      return channel.once("end", () => {
        const cut = channel.cut?.();
        if (cut) pool.close(cut);
      });
    },
    exec: (argv, options = {}) => exec(pool, argv, inWorkspace(root, options.cwd), options),
    close() {
      pool.close(new Error("The sandbox is closed."));
      return container.close();
    },
  };
}

/** Not normalised, so that `..` after a symlink means what it means in the sandbox. */
export function inWorkspace(root: string, path = ""): string {
  if (path === "" || path === ".") return root;
  return path.startsWith("/") ? path : `${root}/${path}`;
}

async function exec(
  pool: LanePool,
  argv: readonly string[],
  cwd: string,
  options: ExecOptions,
): Promise<ExecResult> {
  const { signal, stdin, timeoutMs = DEFAULT_TIMEOUT_MS, waitForChildren, throttle } = options;
  // Refuses a NUL before a lane is spent on it.
  quote(argv.join("") + cwd);
  signal?.throwIfAborted();
  const lane = await pool.take();
  const id = randomBytes(8).toString("hex");

  const chunks: Buffer[] = [];
  let size = 0;
  let timedOut = false;
  let killed: Promise<void> | undefined;
  const stop = (): void => {
    killed ??= kill(pool, lane, id, running);
  };
  const collect = (chunk: Buffer): void => {
    size += chunk.length;
    if (size > MAX_OUTPUT) stop();
    else chunks.push(chunk);
  };
  const running = lane.run({
    id,
    argv: signal?.aborted ? ["true"] : argv,
    cwd,
    stdin: typeof stdin === "string" ? Buffer.from(stdin) : stdin,
    waitForChildren,
    throttle,
    onOutput: options.onOutput ?? collect,
  });
  const expire = (): void => {
    timedOut = true;
    stop();
  };
  const timer = Number.isFinite(timeoutMs)
    ? setTimeout(expire, Math.min(timeoutMs, MAX_TIMER_MS))
    : undefined;
  signal?.addEventListener("abort", stop);

  const exitCode = await running;
  clearTimeout(timer);
  signal?.removeEventListener("abort", stop);
  await killed;
  if (exitCode === undefined) await pool.confirmAlive(lane.cut());
  signal?.throwIfAborted();
  if (size > MAX_OUTPUT) throw new Error("The command printed more than 64 MiB, and was stopped.");
  return { exitCode: exitCode ?? KILLED, timedOut, output: Buffer.concat(chunks) };
}

/** An exec cannot be killed through an engine's API, so another lane does it. */
async function kill(pool: LanePool, victim: Lane, id: string, running: Promise<unknown>): Promise<void> {
  victim.endRound();
  const argv = killTree(victim.pid, id);
  const stuck = new Error("A command in the sandbox could not be killed, so the sandbox was given up.");
  const deadline = setTimeout(() => pool.close(stuck), KILL_MS);
  try {
    const killer = await pool.take();
    await killer.run({ id: "kill", argv, cwd: "/", onOutput: () => {} });
    // The command may have stopped the lane's own shell, which would then never report.
    const abandon = setTimeout(() => victim.close(), 2000);
    await running;
    clearTimeout(abandon);
  } catch {
    // The sandbox is lost, and the victim's call says so.
  } finally {
    clearTimeout(deadline);
  }
}
