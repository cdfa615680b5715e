import type { RunResult } from "../agent/events.js";
import type { Settings } from "../config/settings.js";
import { projectFolder } from "../config/task.js";
import { replayModel } from "../models/replay.js";
import { readJournal } from "../runs/journal.js";
import { repliesOf } from "../runs/replay.js";
import { storedSettings } from "../runs/settings.js";
import type { StoredRun } from "../runs/store.js";
import { quote } from "../sandbox/quote.js";
import { conduct, type RunPlan } from "./lifecycle.js";
import type { Session } from "./session.js";

const LOST =
  "This run was resumed in a new container. The project's files are as you left them, unless the user has edited them since. " +
  "Background jobs, exported variables and files outside the project are gone.";

/** The plan that goes on with a stored run. `adjust` lays the user's new settings over the run's own. */
export async function planToResume(
  run: StoredRun,
  adjust: (stored: Settings) => Promise<Settings>,
): Promise<RunPlan> {
  const { workflow, repo, task, workspace } = run.started;
  await projectFolder(repo);
  const stored = await storedSettings(run.dir);
  const settings = await adjust(stored);
  const source = { kind: workspace === "copy" ? "copy" : "mount", repo } as const;
  const plan = { workflow, repo, task, settings, source, resume: run };
  if (settings.replay === undefined || settings.replay !== stored.replay) return plan;
  let played = 0;
  for await (const event of readJournal(run.journal)) if (event.type === "reply") played += 1;
  return { ...plan, model: replayModel(await repliesOf(settings.replay, repo), played) };
}

export function resumeTask(plan: RunPlan, message: string | undefined): Promise<RunResult> {
  return conduct(plan, async (session) => {
    const { history, emit } = session.parts;
    await restore(session);
    // It may have been killed before the model heard the task.
    if (history.task === undefined) emit({ type: "message", from: "user", text: plan.task });
    if (message !== undefined) return session.work(message);
    return session.work("Carry on with the task. If it is done, say so.", { from: "orchestrator" });
  });
}

/** Puts back what can be put back, and tells the model what could not. */
export async function restore(session: Session): Promise<void> {
  const { history, station, emit, signal } = session.parts;
  await session.ready();
  if (history.messages.length === 0) return;
  const { shell, facts } = station;
  if (history.cwd !== undefined && history.cwd !== shell.cwd) {
    await shell.run(`cd ${quote(history.cwd)}`, { signal, onOutput: () => {} });
    if (history.cwd !== shell.cwd) emit({ type: "directory_changed", cwd: shell.cwd });
  }
  const news = facts.filter((fact) => !history.prompt?.system.includes(fact));
  const text = [LOST, `The working directory is ${shell.cwd}.`, ...news].join(" ");
  emit({ type: "message", from: "orchestrator", text });
}
