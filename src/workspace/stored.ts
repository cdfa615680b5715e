// What can be done with a run's folder, after the run or beside it.
import { existsSync, mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import { RunError } from "../agent/errors.js";
import type { ChangedFile } from "../agent/events.js";
import { takeLock } from "../runs/lock.js";
import { isLive, RUN_LOCK } from "../runs/store.js";
import { addStep, recover } from "./checkpoints.js";
import { copyOf } from "./copy.js";
import { keepEarlier } from "./earlier.js";
import { Folder } from "./folder.js";
import { lockFolder } from "./folder-lock.js";
import { versionAt } from "./folder-tracker.js";
import { removeTree } from "./layout.js";
import { leftoversOf } from "./leftovers.js";
import { changedFiles, type NetChange, netOf, only, reversed, stepsAfter } from "./net.js";
import { type Change, loadState, type State, type Step, saveState, stored } from "./state.js";
import { Store } from "./store.js";
import { carryOut, type OnEdited, type Outcome } from "./undo.js";

export interface EditOptions {
  /** Only these files, and those beneath these folders. */
  paths?: readonly string[];
  onEdited?: OnEdited;
}

interface Opened {
  state: State;
  store: Store;
}

/** False for a run that ended before it had a workspace. */
export function hasCheckpoints(runDir: string): boolean {
  return existsSync(stored(runDir, "state.json"));
}

export async function storedChanges(runDir: string): Promise<ChangedFile[]> {
  return hasCheckpoints(runDir) ? changedFiles(await workOf(await read(runDir))) : [];
}

export async function storedPatch(runDir: string, paths?: readonly string[]): Promise<Buffer> {
  if (!hasCheckpoints(runDir)) return Buffer.alloc(0);
  const run = await read(runDir);
  return run.store.patch(only(await workOf(run), paths), run.state.prefix);
}

/** Puts the user's folder back as it was at the start, or at the end of `turn`. For a copy, takes back `apply`. */
export function undoRun(runDir: string, options: EditOptions & { turn?: number } = {}): Promise<Outcome> {
  const { turn = 0 } = options;
  return edit(runDir, undefined, async ({ state, store }, folder, steps) => {
    if (state.source === "copy" && (turn > 0 || steps.length === 0)) {
      const why = steps.length === 0 ? "which has not been applied" : "so --turn does not apply";
      throw new RunError(
        "invalid",
        `This run worked on a copy, ${why}. Undo takes back only what \`apply\` did.`,
      );
    }
    if (turn > state.turn + 1)
      throw new RunError("invalid", `The run has no turn ${turn}. See \`sandbox-agent show\`.`);
    const wanted = reversed(only(await netOf(stepsAfter(steps, turn), store), options.paths));
    const { made, ...outcome } = await carryOut(folder, store, wanted, options);
    await addStep(steps, store, { by: "undo", turn, changes: made });
    return outcome;
  });
}

/** Takes back the last undo. It never overwrites an edit, since nothing could bring that back. */
export function redoRun(runDir: string, onEdited?: "refuse" | "skip"): Promise<Outcome> {
  return edit(runDir, undefined, async ({ store }, folder, steps) => {
    const last = steps.at(-1);
    if (last?.by !== "undo") throw new RunError("invalid", "This run has no undo to take back.");
    const { made, ...outcome } = await carryOut(folder, store, reversed(last.changes), { onEdited });
    const isMade = new Set(made.map(({ path }) => path));
    last.changes = last.changes.filter(({ path }) => !isMade.has(path));
    if (last.changes.length === 0) steps.pop();
    return outcome;
  });
}

/** Makes the run's changes in its folder, or in `to`. They are merged with edits to other lines. */
export function applyRun(runDir: string, options: EditOptions & { to?: string } = {}): Promise<Outcome> {
  return edit(runDir, options.to, async (run, folder, steps) => {
    const { state, store } = run;
    const home = folder.root === state.repo;
    const wanted = only(await toApply(run, folder), options.paths);
    const { made, ...outcome } = await carryOut(folder, store, wanted, { ...options, merge: true });
    const written = new Set(outcome.changed.map(({ path }) => path));
    const changes = made.filter(({ path }) => written.has(path.toWellFormed()));
    if (home) await addStep(steps, store, { by: "apply", turn: state.turn, changes });
    else if (options.onEdited === "overwrite")
      return { ...outcome, earlier: await keepEarlier(runDir, store, "apply", changes) };
    return outcome;
  });
}

/** A copy that was applied and then resumed is applied over what it brought home before. */
async function toApply(run: Opened, folder: Folder): Promise<Change[]> {
  const { state, store } = run;
  const work = (await workOf(run)).map(({ path, before, after }) => ({ path, before, after }));
  const wanted = new Map(work.map((change) => [change.path, change]));
  const agents = new Set(
    state.steps.flatMap(({ changes }) => changes.map((one) => `${one.after} ${one.path}`)),
  );
  for (const { path, before, after: applied } of await netOf(state.home, store)) {
    if (!agents.has(`${applied} ${path}`) || versionAt(folder, path) !== applied) continue;
    const { after = before } = wanted.get(path) ?? {};
    wanted.set(path, { path, before: applied, after });
  }
  return [...wanted.values()];
}

/** What would be lost with the run's folder, such as "a stash". Nothing, for most runs. */
export async function onlyCopyOf(runDir: string): Promise<string[]> {
  if (!hasCheckpoints(runDir)) return [];
  const run = await read(runDir);
  const { source, steps, home } = run.state;
  const left = await leftoversOf(runDir, run.state);
  const applied = home.some(({ by, turn }) => by === "apply" && turn >= (steps.at(-1)?.turn ?? 0));
  return [
    left.some(({ commits }) => commits > 0) && "commits",
    left.some(({ stashes }) => stashes > 0) && "a stash",
    source === "copy" && !applied && (await workOf(run)).length > 0 && "changes that were not applied",
  ].filter((thing) => thing !== false);
}

/** Call this before deleting a run's folder: the sandbox may have left folders in it that `rm` cannot enter. */
export function removeWorkspace(runDir: string): void {
  removeTree(stored(runDir));
}

/** The run's own changes, whatever has been undone or applied since it ended. */
function workOf({ state: { steps }, store }: Opened): Promise<NetChange[]> {
  return netOf(steps.slice(0, steps.findLastIndex(({ by }) => by === "agent" || by === "rewind") + 1), store);
}

async function open(runDir: string): Promise<Opened> {
  const state = await loadState(runDir);
  if (!state) throw new RunError("invalid", "That run ended before it could change anything.");
  const store = new Store(runDir);
  // Git needs this folder, and an archive of the run may have dropped it for being empty.
  mkdirSync(join(store.dir, "refs"), { recursive: true });
  return { state, store };
}

/** Takes no lock unless a checkpoint is owed, so that it works beside anything else. */
async function read(runDir: string): Promise<Opened> {
  const run = await open(runDir);
  return run.state.unsettled && !isLive(runDir) ? locked(runDir, async (settled) => settled) : run;
}

async function locked<Result>(runDir: string, use: (run: Opened) => Promise<Result>): Promise<Result> {
  const lock = await takeLock(join(runDir, RUN_LOCK));
  if ("pid" in lock && lock.pid !== process.pid) {
    throw new RunError("invalid", "That run is still going. Stop it, or wait for it to end.");
  }
  try {
    const { state, store } = await open(runDir);
    const folder = state.source === "mount" ? new Folder(state.repo) : copyOf(runDir, state);
    if ("release" in lock && state.unsettled && existsSync(folder.root))
      await recover(runDir, state, store, folder);
    return await use({ state, store });
  } finally {
    if ("release" in lock) lock.release();
  }
}

function edit(
  runDir: string,
  to: string | undefined,
  use: (run: Opened, folder: Folder, steps: Step[]) => Promise<Outcome>,
): Promise<Outcome> {
  return locked(runDir, async (run) => {
    const { state } = run;
    if (state.source === "image" && to === undefined) {
      throw new RunError("invalid", "That run worked in an image, and changed no folder of this machine.");
    }
    const root = to ?? state.repo;
    if (!existsSync(root)) throw new RunError("invalid", `The run's folder, ${root}, is gone.`);
    const lock = await lockFolder(root, basename(runDir), "Wait for it to end.");
    try {
      const outcome = await use(run, new Folder(root), state.source === "mount" ? state.steps : state.home);
      saveState(runDir, state);
      return outcome;
    } finally {
      lock.release();
    }
  });
}
