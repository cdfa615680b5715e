import { RunError } from "../agent/errors.js";
import type { Emit, RunEvent } from "../agent/events.js";
import type { Model } from "../agent/model.js";
import { Redactor } from "../agent/redactor.js";
import type { Backend } from "../backend/backend.js";
import { despiteDisruption } from "../backend/disrupted.js";
import { resolveVariables } from "../config/variables.js";
import { stateHome } from "../runs/home.js";
import { connectBackend } from "../workflows/backend.js";
import { modelFor } from "../workflows/model.js";
import { makeAttempt } from "./attempt.js";
import { DEFAULTS } from "./defaults.js";
import { attemptPaths } from "./layout.js";
import { manifestOf } from "./manifest.js";
import { Meter } from "./meter.js";
import type { BatchOptions } from "./options.js";
import { type Summary, writeOutputs } from "./outputs/index.js";
import type { Plan } from "./plan.js";
import { inParallel } from "./pool.js";
import { checkEngine, demandRoomIn } from "./preflight.js";
import type { Attempt, Manifest } from "./records.js";
import { lockFolder, openFolder, type Slot, type Standing } from "./resume.js";
import { openScratch } from "./scratch.js";
import { type BatchSettings, settingsFor } from "./settings.js";
import { Supplies } from "./supplies.js";

/** Whoever shows a batch as it goes. */
export interface Observer {
  began(manifest: Manifest, standing: Standing): void;
  /** Notices, and progress that is not one attempt's alone. */
  emit: Emit;
  started(slot: Slot): void;
  heard(slot: Slot, event: RunEvent | { type: "grading" }): void;
  /** An attempt that was stopped from outside has no record. */
  ended(slot: Slot, record: Attempt | undefined): void;
}

export interface BatchRequest extends BatchSettings {
  plan: Plan;
  options: BatchOptions;
  signal: AbortSignal;
  observer: Observer;
}

/** Makes the attempts that the folder lacks. `stopped` says why, if some were left undone. */
export async function runBatch(request: BatchRequest): Promise<{ summary: Summary; stopped?: unknown }> {
  const { plan, options, settings, observer } = request;
  const meter = new Meter(options.maxTotalCost);
  const [newModel, backend] = await Promise.all([modelSource(request, meter), connectBackend(settings)]);
  if (plan.tasks.some((task) => settingsFor(task.settings, request).network !== "full")) {
    await backend.confirmClosed?.({ signal: request.signal, emit: observer.emit });
  }
  const manifest = await manifestOf(plan, options, request, (await newModel()).id);
  const lock = await lockFolder(options.out);
  try {
    const standing = await openFolder(options.out, manifest);
    meter.spent = standing.spent;
    observer.began(manifest, standing);
    const stopped = await makeAttempts(request, standing, { backend, meter, newModel }).catch(
      (error: unknown) => error,
    );
    return { summary: await writeOutputs(options.out), stopped };
  } finally {
    lock.release();
  }
}

interface Services {
  backend: Backend;
  meter: Meter;
  newModel(): Promise<Model>;
}

async function makeAttempts(request: BatchRequest, standing: Standing, services: Services): Promise<unknown> {
  const { plan, options, signal, observer } = request;
  const { backend, meter } = services;
  const tasks = new Map(
    plan.tasks.map((task) => [task.id, { task, settings: settingsFor(task.settings, request) }]),
  );
  const jobs = standing.todo.flatMap((slot) => {
    const found = tasks.get(slot.id);
    return found ? [{ slot, ...found }] : [];
  });
  const forecast = await checkEngine(
    backend.images,
    [...new Set(jobs.map(({ task }) => task))],
    options.removeImages,
    signal,
  );
  for (const text of [...standing.warnings, ...forecast])
    observer.emit({ type: "notice", level: "warning", text });

  const redactor = new Redactor(resolveVariables(request.settings, process.env).secrets);
  const scratch = await openScratch();
  const supplies = new Supplies(
    backend.images,
    scratch,
    { signal, emit: observer.emit },
    { removeImages: options.removeImages, hidden: plan.hidden },
  );
  for (const { task, settings } of jobs) supplies.expect(task, settings);
  let recorded = 0;
  try {
    await inParallel(jobs, options.concurrency, signal, async ({ slot, task, settings }, stop) => {
      await Promise.all([options.out, stateHome()].map(demandRoomIn));
      if (meter.halt) throw meter.halt;
      observer.started(slot);
      const attempt = async (backend: Backend): Promise<Attempt | undefined> =>
        makeAttempt({
          task,
          settings,
          backend,
          scratch,
          redactor,
          signal: stop,
          attempt: slot.attempt,
          agent: options.agent,
          paths: attemptPaths(options.out, task.id, slot.attempt),
          model: await services.newModel(),
          checkTimeout: options.checkTimeout ?? task.grader.timeout ?? DEFAULTS.checkMinutes * 60,
          supply: () => supplies.get(task, settings),
          emit: (event) => observer.heard(slot, event),
          onGrading: () => observer.heard(slot, { type: "grading" }),
        });
      const record = await despiteDisruption(backend, attempt, (made, { message }) => {
        if (made?.verdict !== "error" || meter.halt) return false;
        observer.emit({ type: "notice", level: "warning", text: `${slot.id} starts again. ${message}` });
        return true;
      });
      if (record) recorded += 1;
      observer.ended(slot, record);
      await supplies.release(task, settings);
    });
    return recorded < jobs.length ? (signal.reason ?? meter.halt) : undefined;
  } finally {
    await supplies.close();
    await scratch.close();
  }
}

/** Gives each attempt its model. They share one, but for a replay, which each plays from the start. */
async function modelSource({ options, settings }: BatchRequest, meter: Meter): Promise<() => Promise<Model>> {
  const { agent } = options;
  if (agent !== "model") {
    const unused = (): Promise<never> => Promise.reject(new Error(`--agent ${agent} has no model.`));
    return async () => ({ id: agent, contextWindow: unused, reply: unused });
  }
  const create = async (): Promise<Model> =>
    meter.wrap(await modelFor(settings, ".", (ms) => meter.backOff(ms)));
  if (settings.replay !== undefined) return create;
  const model = await create();
  if (
    options.maxTotalCost !== undefined &&
    !(await (await import("../models/index.js")).hasPrice(model.id))
  ) {
    const advice = "Limit the batch with --max-turns instead.";
    throw new RunError(
      "invalid",
      `--max-total-cost cannot be kept, since the price of ${model.id} is unknown. ${advice}`,
    );
  }
  return async () => model;
}
