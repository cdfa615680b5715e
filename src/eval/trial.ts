import { messageOf, RunError } from "../agent/errors.js";
import type { ChangedFile, Emit, RunEvent, RunResult } from "../agent/events.js";
import type { Model } from "../agent/model.js";
import type { Redactor } from "../agent/redactor.js";
import type { Backend } from "../backend/backend.js";
import { reportedNetwork } from "../backend/reach.js";
import { applyPatch, PatchRejected } from "../check/patch.js";
import type { Settings } from "../config/settings.js";
import { resolveVariables } from "../config/variables.js";
import { conduct } from "../workflows/lifecycle.js";
import type { Session } from "../workflows/session.js";
import { openStation, type Station } from "../workflows/station.js";
import { checkpointedOnDemand } from "./checkpoints.js";
import { Clock } from "./clock.js";
import { withoutCredentials } from "./projects/git.js";
import { forgetFuture } from "./projects/future.js";
import type { AgentKind, Grade } from "./records.js";
import { remove, type Scratch } from "./scratch.js";
import type { Supply } from "./supplies.js";
import { CheckError, type Task } from "./task.js";

/** For the set-up and for waits on the model service, neither of which the attempt's own limit counts. */
const ALLOWANCE_SECONDS = 6 * 3600;

export interface TrialPlan {
  task: Task;
  supply: Supply;
  settings: Settings;
  agent: AgentKind;
  model: Model;
  /** In seconds. */
  checkTimeout: number;
  backend: Backend;
  scratch: Scratch;
  redactor: Redactor;
  signal: AbortSignal;
  emit: Emit;
  onGrading(): void;
}

/** One try at a task: the agent's work, then its grading. What it learns on the way is kept, however it ends. */
export class Trial {
  patch: Buffer | undefined;
  changes: ChangedFile[] = [];
  grade: (Grade & { duration_ms: number }) | undefined;
  output: string | undefined;
  /** Why the grading gave no grade. */
  failure: unknown;
  private clock: Clock | undefined;
  /** What a sandbox is opened with. Installs and allowed hosts need the proxy; its registries are shut off later. */
  private readonly opening: Settings;

  constructor(private readonly plan: TrialPlan) {
    const { settings, supply } = plan;
    const needsProxy = settings.setup || settings.systemPackage.length > 0 || settings.allowHost.length > 0;
    this.opening = {
      ...settings,
      image: supply.image,
      dockerfile: undefined,
      network: settings.network === "none" && needsProxy ? "packages" : settings.network,
      timeout: settings.timeout + ALLOWANCE_SECONDS,
    };
  }

  /** The result is of the agent's work alone. */
  async run(): Promise<RunResult> {
    const { task, supply, backend, model, scratch, signal } = this.plan;
    const { project } = task;
    const dir = scratch.next();
    let gradable = false;
    const result = await conduct(
      {
        workflow: "eval",
        settings: this.opening,
        task: task.prompt,
        source: supply.source,
        dir,
        backend,
        model,
        signal,
        onEvent: (event) => this.hear(event),
        repo: project.kind === "repo" ? withoutCredentials(project.repo) : supply.image,
      },
      async (session) => {
        const sealed = await this.seal(session.parts.station);
        const station = { ...sealed, workspace: checkpointedOnDemand(sealed.workspace) };
        session.parts.station = station;
        this.demandPatch(station);
        const [acted] = await Promise.allSettled([this.act(session)]);
        const stands = acted.status === "fulfilled" || isOwnEnding(acted.reason);
        await this.collect(station).catch((error: unknown) => {
          if (stands) throw error;
        });
        gradable = stands;
        if (gradable && task.grader.sandbox === "same") await this.judge(async () => station);
        if (acted.status === "rejected") throw acted.reason;
        return acted.value;
      },
    );
    await remove(dir);
    const runId = result.run_id ?? "";
    if (gradable && task.grader.sandbox === "fresh") await this.judgeAfresh(runId);
    // A note that names the run tells how to fetch something from its folder, which is gone.
    return { ...result, notes: result.notes.filter((note) => !note.includes(runId)) };
  }

  private hear(event: RunEvent): void {
    const { emit, settings } = this.plan;
    if (event.type === "retry") this.clock?.extend(event.delay_ms);
    // The result is the journal's last line, so it waits for the grade.
    if (event.type === "result") return;
    emit(event.type === "sandbox_ready" ? { ...event, network: reportedNetwork(settings) } : event);
  }

  /** Readies a new sandbox, and takes from it what could give the answer away: the registries, and later commits. */
  private async seal(station: Station): Promise<Station> {
    const { task, settings, signal } = this.plan;
    const { project } = task;
    if (project.kind === "image" && project.commit)
      await forgetFuture(station.sandbox, project.commit, signal);
    await task.prepare?.(station.sandbox, signal);
    if (this.opening.network !== settings.network) station.network.restrict();
    return station;
  }

  private async act(session: Session): Promise<string> {
    const { task, agent, settings, redactor } = this.plan;
    if (agent === "model") {
      await session.ready();
      const clock = new Clock(settings.timeout);
      this.clock = clock;
      return session.work(task.prompt, { signal: clock.signal }).finally(() => clock.close());
    }
    const { solution } = task;
    if (agent === "nop" || !solution) return "Nothing was done.";
    const { station, signal } = session.parts;
    const { sandbox, shell, workspace } = station;
    await Promise.all([workspace.beforeTools(), station.online()]);
    try {
      if ("run" in solution)
        return await solution.run({ sandbox, shell, redactor, signal, timeoutMs: settings.timeout * 1000 });
      await applyPatch(sandbox, Buffer.from(solution.patch), signal);
      return "The solution was applied.";
    } catch (error) {
      if (!(error instanceof PatchRejected)) throw error;
      throw new RunError("error", `The task's solution does not apply: ${messageOf(error)}`);
    }
  }

  private async collect(station: Station): Promise<void> {
    this.changes = await station.workspace.changes();
    this.patch = await station.workspace.patch();
    this.demandPatch(station);
  }

  /** A patch that lacks some of the work would fail for a fault that is not the agent's. */
  private demandPatch({ workspace }: Station): void {
    const why = this.plan.task.grader.sandbox === "fresh" && workspace.blindSpot();
    if (why)
      throw new RunError(
        "error",
        `Changes in ${workspace.root} cannot be followed, so they cannot be graded: ${why}`,
      );
  }

  private async judgeAfresh(runId: string): Promise<void> {
    const { backend, supply, scratch, signal } = this.plan;
    const stateDir = scratch.next();
    let station: Station | undefined;
    await this.judge(async () => {
      const { env } = resolveVariables(this.opening, process.env);
      const { source } = supply;
      station = await openStation({
        backend,
        settings: this.opening,
        source,
        runId,
        stateDir,
        env,
        signal,
        emit() {},
        soleSandbox: true,
      });
      return this.seal(station);
    });
    await station?.close();
    await remove(stateDir);
  }

  private async judge(open: () => Promise<Station>): Promise<void> {
    const { task, redactor, signal, checkTimeout } = this.plan;
    try {
      signal.throwIfAborted();
      this.plan.onGrading();
      const station = await open();
      const { sandbox, shell } = station;
      await station.online();
      const began = performance.now();
      const patch = this.patch ?? Buffer.alloc(0);
      const { output, ...grade } = await task.grader.grade({
        sandbox,
        shell,
        redactor,
        patch,
        signal,
        timeoutMs: checkTimeout * 1000,
      });
      // A check that died with its container, or at its back end's hands, says nothing about the patch.
      if (!grade.passed && !grade.timed_out) await sandbox.confirmUnharmed?.();
      sandbox.lost.throwIfAborted();
      this.output = output;
      this.grade = { ...grade, duration_ms: Math.round(performance.now() - began) };
    } catch (error) {
      if (error instanceof CheckError) this.output = error.output;
      this.failure = error;
    }
  }
}

/** The agent ran into a limit or declined, so its work is graded as it stands. */
function isOwnEnding(error: unknown): boolean {
  return error instanceof RunError && (error.status === "limit" || error.status === "refused");
}
