import { execFile, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const STEP_TIMEOUT_MS = 30 * 60_000;
const INSTALL_LOCK = "/run/sandbox-agent-install.lock";

/** Daemons live in sbin, which is not always on PATH. */
export const SYSTEM_PATH = [process.env.PATH, "/usr/sbin", "/sbin"].join(delimiter);

/** Runs the command that follows in a new network namespace, from which nothing can route out. */
export const ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];

export function say(text: string): void {
  process.stderr.write(`engine: ${text}\n`);
}

export function canInstall(): boolean {
  return process.getuid?.() === 0 && existsSync("/etc/debian_version");
}

export function findProgram(name: string): string | undefined {
  return SYSTEM_PATH.split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

/** Its stdout. A failure carries its stderr. */
export async function run([program = "", ...args]: string[], signal?: AbortSignal): Promise<string> {
  const env = { ...process.env, PATH: SYSTEM_PATH };
  const options = { env, signal, timeout: STEP_TIMEOUT_MS, maxBuffer: 64 << 20 };
  return (await promisify(execFile)(program, args, options)).stdout;
}

/** Installs what is missing. Each Debian package maps to a program that will do in its place, or to null. */
export async function install(packages: Record<string, string | null>, signal?: AbortSignal): Promise<void> {
  if (!canInstall()) return installMissing(packages, signal);
  // Taken even if the programs are there, since another process may be halfway through installing them.
  const release = await lock(INSTALL_LOCK, "exclusive", STEP_TIMEOUT_MS / 1000, signal);
  if (!release) throw new Error(`Another process has held ${INSTALL_LOCK} for too long.`);
  await installMissing(packages, signal).finally(release);
}

async function installMissing(packages: Record<string, string | null>, signal?: AbortSignal): Promise<void> {
  const missing: string[] = [];
  for (const [name, program] of Object.entries(packages)) {
    const status = (): Promise<string> =>
      run(["dpkg-query", "-Wf", "${db:Status-Status}", name]).catch(() => "");
    if (program ? !findProgram(program) : (await status()) !== "installed") missing.push(name);
  }
  if (missing.length === 0) return;
  if (!canInstall())
    throw new Error(`Install ${missing.join(", ")} (as Debian names them), then run this again.`);

  say(`installing ${missing.join(", ")}`);
  // SYSTEMD_OFFLINE keeps a package from starting its machine-wide service.
  const apt = [
    "env",
    "DEBIAN_FRONTEND=noninteractive",
    "SYSTEMD_OFFLINE=1",
    "apt-get",
    "-o",
    "DPkg::Lock::Timeout=600",
  ];
  // One dead source fails the update, yet the install may not need it.
  await run([...apt, "update"], signal).catch(() => signal?.throwIfAborted());
  // Not abortable: a half-installed package is worse than a wait.
  await run([...apt, "install", "--yes", "--no-install-recommends", "--no-remove", ...missing]);
}

/** Takes a lock that the kernel drops if we die. Returns its release, or undefined if the wait ran out. */
export async function lock(
  path: string,
  mode: "shared" | "exclusive",
  waitSeconds: number,
  signal?: AbortSignal,
): Promise<(() => void) | undefined> {
  const file = openSync(path, "a");
  let held = false;
  try {
    // The lock belongs to the open file, so it outlasts flock itself.
    const options: SpawnOptions = { stdio: ["ignore", "ignore", "inherit", file], signal };
    const [code] = await once(
      spawn("flock", [`--${mode}`, "--wait", String(waitSeconds), "3"], options),
      "exit",
    );
    held = code === 0;
    return held ? () => closeSync(file) : undefined;
  } finally {
    if (!held) closeSync(file);
  }
}

/** The probe's first truthy answer, or undefined once the time is up. */
export async function poll<T>(probe: () => T | Promise<T>, timeoutMs: number): Promise<T | undefined> {
  for (const end = Date.now() + timeoutMs; Date.now() < end; await sleep(100)) {
    const answer = await probe();
    if (answer) return answer;
  }
  return undefined;
}
