import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { closeSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connectEngine, type Engine } from "../../src/docker/engine.js";
import { ISOLATED, poll, SYSTEM_PATH } from "./system.js";

const START_TIMEOUT_MS = 120_000;
const STOP_TIMEOUT_MS = 60_000;

/** In the machine's namespace a build can fetch packages, but the machine's network must be left alone. */
const NO_NETWORKING = [
  "--bridge=none",
  "--iptables=false",
  "--ip6tables=false",
  "--ip-forward=false",
  "--ip-masq=false",
];

/** A dockerd that keeps all it has in one folder. */
export class Daemon {
  /** Apart from the folder, since a socket's path must be short. */
  private readonly runtime: string;
  private readonly pidFile: string;
  private readonly host: string;

  constructor(private readonly folder: string) {
    this.runtime = `/run/sandbox-agent-${createHash("sha256").update(folder).digest("hex").slice(0, 8)}`;
    this.pidFile = join(this.runtime, "pid");
    this.host = `unix://${this.runtime}/docker.sock`;
  }

  connect(): Promise<Engine | undefined> {
    return connectEngine({ DOCKER_HOST: this.host }).catch(() => undefined);
  }

  /** Starts afresh, whatever an earlier run left. */
  async restart(network: "isolated" | "machine", signal: AbortSignal): Promise<Engine> {
    await this.stop();
    mkdirSync(this.runtime, { recursive: true });
    const [config, data, log] = ["daemon.json", "data", "dockerd.log"].map((name) =>
      join(this.folder, name),
    ) as [string, string, string];
    writeFileSync(config, "{}\n");
    // Stored networks would be made again, in whichever namespace this is.
    rmSync(join(data, "network"), { recursive: true, force: true });

    const dockerd = ["dockerd", `--config-file=${config}`, `--data-root=${data}`, `--host=${this.host}`];
    dockerd.push(`--exec-root=${this.runtime}/x`, `--pidfile=${this.pidFile}`);
    const [program = "", ...args] =
      network === "isolated" ? [...ISOLATED, ...dockerd] : [...dockerd, ...NO_NETWORKING];
    const output = openSync(log, "w");
    // Detached: it must survive Ctrl-C while the command cleans up, and another invocation may come to share it.
    const child = spawn(program, args, {
      detached: true,
      stdio: ["ignore", output, output],
      env: { ...process.env, PATH: SYSTEM_PATH },
    });
    closeSync(output);
    child.unref();
    let failure: string | undefined;
    child.on("error", (error) => (failure = error.message)).on("exit", () => (failure = "it exited"));

    const engine = await poll(async () => failure ?? (await this.connect()), START_TIMEOUT_MS);
    signal.throwIfAborted();
    if (typeof engine === "object") return engine;
    child.kill();
    const tail = readFileSync(log, "utf8").trim().split("\n").slice(-5).join("\n");
    throw new Error(
      `The private engine did not start: ${engine ?? "it never answered"}. The end of ${log}:\n${tail}`,
    );
  }

  async stop(): Promise<void> {
    for (const signal of ["SIGTERM", "SIGKILL"]) {
      const pid = this.pid();
      if (!pid) break;
      process.kill(pid, signal);
      await poll(() => !this.isDaemon(pid), STOP_TIMEOUT_MS);
    }
    // After a kill these name pids that may since have gone to other processes.
    for (const file of [this.pidFile, join(this.runtime, "x/containerd/containerd.pid")])
      rmSync(file, { force: true });
  }

  private pid(): number | undefined {
    const pid = Number(readIfThere(this.pidFile));
    return this.isDaemon(pid) ? pid : undefined;
  }

  private isDaemon(pid: number): boolean {
    return readIfThere(`/proc/${pid}/cmdline`).includes(`--pidfile=${this.pidFile}\0`);
  }
}

function readIfThere(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}
