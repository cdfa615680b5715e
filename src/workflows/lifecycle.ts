import { join } from "node:path";
import { messageOf, RunError } from "../agent/errors.js";
import { type Emit, EVENTS_VERSION, type RunResult } from "../agent/events.js";
import { Budget } from "../agent/limits.js";
import type { Model } from "../agent/model.js";
import { Redactor } from "../agent/redactor.js";
import { type Ending, ending, endingOf, resultOf } from "../agent/result.js";
import { checkToolNames } from "../agent/toolbox.js";
import type { Backend } from "../backend/backend.js";
import { reportedNetwork } from "../backend/reach.js";
import type { Settings } from "../config/settings.js";
import { resolveVariables } from "../config/variables.js";
import { debug } from "../log.js";
import { outputFile } from "../runs/output-file.js";
import { Recorder } from "../runs/recorder.js";
import { storeSettings } from "../runs/settings.js";
import { newRunId, runsDir, type StoredRun } from "../runs/store.js";
import { BUILTIN_TOOLS } from "../tools/index.js";
import type { Tool } from "../tools/tool.js";
import type { Source } from "../workspace/workspace.js";
import { type Ask, approvalGate, hostApproval } from "./approval.js";
import { connectBackend } from "./backend.js";
import { modelFor } from "./model.js";
import { Session } from "./session.js";
import { openStation, type Station } from "./station.js";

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

/**
 * Opens a session, does `work` in it and clears up. `work` gives the summary, or throws a `RunError`.
 * This never rejects: every ending is a result, and the last event.
 */
export async function conduct(
  plan: RunPlan,
  work: (session: Session) => Promise<string>,
): Promise<RunResult> {
  const began = performance.now();
  const elapsed = (): number => Math.round(performance.now() - began);
  const signal = plan.signal ?? new AbortController().signal;
  const listener = plan.onEvent ?? ((): void => {});
  let ready: Ready;
  let recorder: Recorder | undefined;
  const runId = plan.resume?.id ?? newRunId();
  try {
    ready = await prepare(plan);
    signal.throwIfAborted();
    const dir = plan.resume?.dir ?? plan.dir ?? join(runsDir(), runId);
    recorder = await Recorder.open(dir, ready.redactor, listener);
    // Before the first event, so that any run that can be found can be resumed.
    if (!plan.dir) await storeSettings(dir, plan.settings);
  } catch (error) {
    recorder?.close();
    const result = resultOf(endingAfter(error, signal), { duration_ms: elapsed() });
    listener(result);
    return result;
  }

  const { history } = recorder;
  const [end, facts] = await perform(
    plan,
    ready,
    recorder,
    runId,
    AbortSignal.any([signal, recorder.failed]),
    work,
  );
  let result = resultOf(end, {
    run_id: runId,
    turns: history.turns,
    usage: history.usage,
    cost_usd: history.cost,
    ...facts,
  });
  try {
    result = (await plan.conclude?.(result, recorder.dir)) ?? result;
  } catch (error) {
    result = { ...result, ...endingOf(error) };
  }
  result = ready.redactor.event({ ...result, duration_ms: elapsed() }) as RunResult;
  recorder.emit(result);
  recorder.close();
  return result;
}

interface Ready {
  settings: Settings;
  env: Record<string, string>;
  redactor: Redactor;
  writePatch: ((patch: Uint8Array) => Promise<void>) | undefined;
  model: Promise<Model>;
  modelId: string;
  backend: Backend;
}

/** All that can be found wrong before anything starts. */
async function prepare(plan: RunPlan): Promise<Ready> {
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

async function perform(
  plan: RunPlan,
  { settings, env, redactor, writePatch, model, modelId, backend }: Ready,
  { dir, history, emit }: Recorder,
  runId: string,
  signal: AbortSignal,
  work: (session: Session) => Promise<string>,
): Promise<[Ending, Partial<RunResult>]> {
  const { repo, task, workflow } = plan;
  const source = plan.source ?? { kind: settings.copy ? "copy" : "mount", repo };
  const started_at = new Date().toISOString();
  emit({
    type: "run_started",
    version: EVENTS_VERSION,
    run_id: runId,
    started_at,
    workflow,
    workspace: source.kind,
    repo,
    model: modelId,
    task,
  });
  for (const text of backend.warnings) emit({ type: "notice", level: "warning", text });

  const budget = new Budget(settings, history);
  // The time limit covers the set-up, but the station outlives it: work that hit the limit is still collected.
  const setUp = new AbortController();
  const late = (): void => setUp.abort(budget.signal.reason);
  budget.signal.addEventListener("abort", late);
  const watch = { emit, signal: AbortSignal.any([signal, setUp.signal]) };
  let station: Station | undefined;
  let session: Session | undefined;
  let end: Ending;
  try {
    const askHost = hostApproval(settings.approve, plan.ask, signal);
    const soleSandbox = workflow !== "fix";
    station = await openStation({
      ...watch,
      soleSandbox,
      backend,
      settings,
      source,
      runId,
      stateDir: dir,
      env,
      askHost,
    });
    budget.signal.removeEventListener("abort", late);
    emit({
      type: "sandbox_ready",
      image: station.image.name,
      image_id: station.image.id,
      network: reportedNetwork(settings),
    });
    session = new Session({
      runId,
      dir,
      settings,
      station,
      history,
      redactor,
      emit,
      budget,
      signal: AbortSignal.any([signal, station.sandbox.lost]),
      model: () => model,
      tools: plan.tools ?? [],
      approve: approvalGate(settings.approve, plan.ask, station),
    });
    end = ending("completed", await work(session));
    signal.throwIfAborted();
  } catch (error) {
    debug("The run failed", { error });
    end = endingAfter(error, watch.signal);
  }
  budget.close();
  if (!station) return [end, {}];

  let facts: Partial<RunResult> = {};
  try {
    await session?.close();
    const { changes, notes } = await station.workspace.finish();
    facts = { changed_files: changes, notes };
    await writePatch?.(await station.workspace.patch());
  } catch (error) {
    if (end.status === "completed") end = endingOf(error);
    else facts.notes = [...(facts.notes ?? []), messageOf(error)];
  }
  await station.close();
  return [end, facts];
}

/** A library's caller may abort with any reason. */
function endingAfter(error: unknown, signal: AbortSignal): Ending {
  if (!signal.aborted) return endingOf(error);
  return signal.reason instanceof RunError
    ? endingOf(signal.reason)
    : ending("interrupted", "Stopped by the caller.");
}
