import { join } from "node:path";
import { messageOf, RunError } from "../agent/errors.js";
import { EVENTS_VERSION, type RunResult } from "../agent/events.js";
import { Budget } from "../agent/limits.js";
import { type Ending, ending, endingOf, resultOf } from "../agent/result.js";
import { reportedNetwork } from "../backend/reach.js";
import { debug } from "../log.js";
import { Recorder } from "../runs/recorder.js";
import { storeSettings } from "../runs/settings.js";
import { newRunId, runsDir } from "../runs/store.js";
import { approvalGate, hostApproval } from "./approval.js";
import { prepare, type Ready, type RunPlan, unstarted } from "./plan.js";
import { Session } from "./session.js";
import { openStation, type Station } from "./station.js";

export type { RunPlan };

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
    return unstarted(endingAfter(error, signal), listener);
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
  const over = new AbortController();
  let station: Station | undefined;
  let session: Session | undefined;
  let end: Ending;
  try {
    const askHost = hostApproval(settings.approve, plan.ask, AbortSignal.any([signal, over.signal]));
    const soleSandbox = workflow !== "fix";
    if (!soleSandbox && settings.setup && !backend.images.local) {
      const text =
        "On this back end a check has only what --setup left in the project. Put the rest in the image.";
      emit({ type: "notice", level: "warning", text });
    }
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
  over.abort();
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
