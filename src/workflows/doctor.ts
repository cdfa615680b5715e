import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../agent/errors.js";
import type { Backend } from "../backend/backend.js";
import { reportedNetwork } from "../backend/reach.js";
import { parseSettings, type Settings } from "../config/settings.js";
import { defaultImageName } from "../docker/images.js";
import { checkModel } from "../models/index.js";
import { stateHome } from "../runs/home.js";
import { git } from "../workspace/git.js";
import { connectBackend } from "./backend.js";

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
    return ok(
      `network ${reportedNetwork(settings)}, at most ${settings.maxTurns} turns and $${settings.maxCost}`,
    );
  });
  yield finding("git", async () => ok((await git(["--version"])).toString().trim()));
  yield finding("state", state);

  let connected: Backend | undefined;
  yield finding("engine", async () => {
    connected = await connectBackend(settings);
    if (settings.network !== "full") await connected.confirmClosed?.({ signal, emit() {} });
    const { description, warnings } = connected;
    return warnings.length > 0 ? warning([`${description}.`, ...warnings].join(" ")) : ok(description);
  });
  const images = connected?.images.local;
  if (images) {
    yield finding("image", async () => {
      const name = settings.image ?? defaultImageName();
      if (await images.find(name, signal)) return ok(name);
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
