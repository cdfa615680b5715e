import { messageOf } from "../agent/errors.js";
import type { Emit, RunResult } from "../agent/events.js";
import type { Model } from "../agent/model.js";
import { Redactor } from "../agent/redactor.js";
import { type Ending, resultOf } from "../agent/result.js";
import { checkToolNames } from "../agent/toolbox.js";
import type { Backend } from "../backend/backend.js";
import type { Settings } from "../config/settings.js";
import { resolveVariables } from "../config/variables.js";
import { outputFile } from "../runs/output-file.js";
import type { StoredRun } from "../runs/store.js";
import { BUILTIN_TOOLS } from "../tools/index.js";
import type { Tool } from "../tools/tool.js";
import type { Source } from "../workspace/workspace.js";
import type { Ask } from "./approval.js";
import { connectBackend } from "./backend.js";
import { modelFor } from "./model.js";

export interface RunPlan {
  workflow: "run" | "chat" | "fix" | "eval";
  settings: Settings;
  /** A real path; for a project that is in the image, whatever names it. */
  repo: string;
  /** The run's title. The workflow itself says it to the model. */
  task: string;
  signal?: AbortSignal;
  onEvent?: Emit;
  tools?: readonly Tool[];
  /** Without it, whatever needs approval is refused. */
  ask?: Ask;
  /** By default `repo`, or a copy of it if the settings say so. */
  source?: Source;
  /** The run's folder, if not a new one in the state folder. */
  dir?: string;
  /** The run to go on with. */
  resume?: StoredRun;
  /** One that several runs share. */
  backend?: Backend;
  /** In place of the model that the settings name. */
  model?: Model;
  /** The work may need no model, so one that cannot be set up is an error only when it is called. */
  modelOptional?: boolean;
  /** Has the last word on the result of a run that began, once its sandbox is gone. */
  conclude?(result: RunResult, dir: string): Promise<RunResult>;
}

export interface Ready {
  settings: Settings;
  env: Record<string, string>;
  redactor: Redactor;
  writePatch: ((patch: Uint8Array) => Promise<void>) | undefined;
  model: Promise<Model>;
  modelId: string;
  backend: Backend;
}

/** All that can be found wrong before anything starts. */
export async function prepare(plan: RunPlan): Promise<Ready> {
  let { settings } = plan;
  if (settings.mcpConfig.length > 0) {
    settings = await (await import("../mcp/config.js")).withMcpFiles(settings, plan.repo);
  }
  checkToolNames([...BUILTIN_TOOLS, ...(plan.tools ?? [])]);
  const { env, secrets } = resolveVariables(settings, process.env);
  const writePatch = settings.patch === undefined ? undefined : await outputFile(settings.patch, "--patch");
  const model = Promise.resolve(plan.model ?? modelFor(settings, plan.repo));
  const [named, connected] = await Promise.allSettled([model, plan.backend ?? connectBackend(settings)]);
  if (named.status === "rejected" && !plan.modelOptional) throw named.reason;
  if (connected.status === "rejected") throw connected.reason;
  const modelId = named.status === "fulfilled" ? named.value.id : (settings.model ?? "none");
  return {
    settings,
    env,
    redactor: new Redactor(secrets),
    writePatch,
    model,
    modelId,
    backend: connected.value,
  };
}

/** The result of a run that never began, which is also its only event. */
export function unstarted(end: Ending, listener: Emit | undefined): RunResult {
  const result = resultOf(end);
  try {
    listener?.(result);
  } catch (error) {
    result.notes.push(`onEvent failed: ${messageOf(error)}`);
  }
  return result;
}
