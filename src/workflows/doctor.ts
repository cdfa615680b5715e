import { execFile } from "node:child_process";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "../agent/errors.js";
import { parseSettings, type Settings } from "../config/settings.js";
import { connectEngine, type Engine } from "../docker/engine.js";
import { defaultImageName, findImage } from "../docker/images.js";
import { checkModel } from "../models/index.js";
import { stateHome } from "../runs/home.js";

export interface Finding {
  subject: string;
  /** A run cannot start with a problem, and can with a warning. */
  state: "ok" | "warning" | "problem";
  detail: string;
}

type Verdict = Omit<Finding, "subject">;

const ok = (detail: string): Verdict => ({ state: "ok", detail });
const warning = (detail: string): Verdict => ({ state: "warning", detail });

/** Looks at all that a run needs, and goes on past a problem so that one pass finds them all. It spends nothing. */
export async function* diagnose(load: () => Promise<Settings>, signal: AbortSignal): AsyncGenerator<Finding> {
  async function finding(subject: string, look: () => Promise<Verdict>): Promise<Finding> {
    const verdict = await look().catch((error): Verdict => ({ state: "problem", detail: messageOf(error) }));
    signal.throwIfAborted();
    return { subject, ...verdict };
  }

  let settings = parseSettings({});
  yield finding("settings", async () => {
    settings = await load();
    return ok(`network ${settings.network}, at most ${settings.maxTurns} turns and $${settings.maxCost}`);
  });
  yield finding("git", git);
  yield finding("state", state);

  let connected: Engine | undefined;
  yield finding("engine", async () => {
    connected = await connectEngine();
    const { flavour, version, rootless, address, runtimes } = connected;
    if (settings.runtime && !runtimes.includes(settings.runtime)) {
      throw new Error(`${address} has no runtime "${settings.runtime}". It has: ${runtimes.join(", ")}.`);
    }
    return ok(`${flavour} ${version}${rootless ? ", rootless," : ""} at ${address}`);
  });
  const engine = connected;
  if (engine) {
    yield finding("limits", async () => limits(engine));
    yield finding("image", async () => {
      const name = settings.image ?? defaultImageName();
      if (await findImage(engine, name, signal)) return ok(name);
      return warning(
        `${name} is not on the engine yet. The first run gets it, as does \`sandbox-agent image build\`.`,
      );
    });
  }

  yield finding("model", async () => {
    const { provider, model } = settings;
    const answer = await checkModel({ provider, model });
    return { state: answer.ok ? "ok" : "problem", detail: answer.detail };
  });
}

async function git(): Promise<Verdict> {
  const { stdout } = await promisify(execFile)("git", ["--version"], { timeout: 30_000 }).catch((error) => {
    throw new Error(`Checkpoints need git, which does not run (${messageOf(error)}). Install it.`);
  });
  return ok(stdout.trim());
}

async function state(): Promise<Verdict> {
  const home = stateHome();
  try {
    await mkdir(home, { recursive: true, mode: 0o700 });
    await rm(await mkdtemp(join(home, "doctor-")), { recursive: true });
  } catch (error) {
    throw new Error(
      `Cannot write in ${home} (${messageOf(error)}). Set SANDBOX_AGENT_HOME to another folder.`,
    );
  }
  return ok(home);
}

function limits(engine: Engine): Verdict {
  const missing = (["memory", "cpu", "pids"] as const).filter((name) => !engine.limits[name]);
  if (missing.length === 0) return ok("memory, cpu and pids can be limited");
  return warning(`This engine cannot limit ${missing.join(", ")}. Give it those cgroup controllers.`);
}
