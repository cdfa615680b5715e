import { messageOf, RunError } from "../agent/errors.js";
import type { ChangedFile } from "../agent/events.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { addStep, Checkpoints } from "./checkpoints.js";
import { earlierDir } from "./earlier.js";
import { GIT_VARIABLES } from "./layout.js";
import { leftoverNote, leftoversOf } from "./leftovers.js";
import { changedFiles, netOf, only, reversed, stepsAfter } from "./net.js";
import { openSite, type Place, type WorkspaceOptions } from "./site.js";
import { saveState } from "./state.js";
import { Store } from "./store.js";
import { carryOut, type OnEdited, type Outcome } from "./undo.js";
import { about, changeWarnings, folderWarnings } from "./warnings.js";

export type { Source, WorkspaceOptions } from "./site.js";

/** Where the project is, as whom, and how its changes come home. */
export interface Workspace extends Place {
  readonly env: Readonly<Record<string, string>>;
  /** Puts the project into the sandbox, or checks that it is there. Rejects with `MountsRefused` if not. */
  attach(sandbox: Sandbox): Promise<void>;
  /** In a copy or an image, what changes between turns while `running` holds is the agent's too. */
  followJobs(running: () => boolean): void;
  /** Before every tool. Throws if a secret file is no longer hidden, as when an editor has replaced it. */
  checkHidden(): void;
  /** Before each tool that may change files. What changed since the last turn's tools is not the agent's. */
  beforeTools(): Promise<void>;
  /** Starts a checkpoint, which overlaps the next model call. */
  afterTools(turn: number): void;
  changes(): Promise<ChangedFile[]>;
  /** The agent's changes so far, as `git apply` takes them; only those to `paths`, if given. */
  patch(paths?: readonly string[]): Promise<Buffer>;
  /** Why the patch may lack some changes, if it may. */
  blindSpot(): string | undefined;
  /** Takes back the changes made after the end of `turn`. Rejects with `Conflict` rather than overwrite an edit. */
  rewind(turn: number, onEdited?: OnEdited): Promise<Outcome>;
  /** From now on the run's change is exactly this: some of the files' sections of an earlier `patch()`. */
  keepOnly(patch: Buffer): Promise<void>;
  /** Takes the last checkpoint. The sandbox may be lost by now. `changes` and `patch` still work afterwards. */
  finish(): Promise<{ changes: ChangedFile[]; notes: string[] }>;
  /** Called when the sandbox is gone. */
  close(): Promise<void>;
}

export async function openWorkspace(options: WorkspaceOptions): Promise<Workspace> {
  const { stateDir, runId } = options;
  const store = new Store(stateDir);
  const site = await openSite(options, store);
  const { state, link, project } = site;
  const checkpoints = new Checkpoints(stateDir, state, store, link);
  let attachedAt = 0;

  async function lastCheckpoint(): Promise<string[]> {
    try {
      await checkpoints.inOrder(async () => (checkpoints.hasWorked ? checkpoints.settle() : undefined));
      return [];
    } catch (error) {
      if (!state.streamed) throw error;
      return state.unsettled ? [`The last turn's changes did not come home. ${messageOf(error)}`] : [];
    }
  }

  return {
    ...site.place,
    env: state.repositories.length > 0 ? GIT_VARIABLES : {},
    async attach(sandbox) {
      await link.attach(sandbox);
      attachedAt = Date.now();
    },
    followJobs(running) {
      if (state.source !== "mount") checkpoints.hasJobs = running;
    },
    checkHidden: site.checkHidden,
    async beforeTools() {
      site.checkHidden();
      await checkpoints.beforeTools();
    },
    afterTools: (turn) => checkpoints.afterTools(turn),
    changes: async () => changedFiles(await checkpoints.net()),
    patch: async (paths) => store.patch(only(await checkpoints.net(), paths), state.prefix),
    blindSpot: () => link.blindSpot?.(),
    rewind: (turn, onEdited) =>
      checkpoints.inOrder(async () => {
        if (!project) throw new RunError("invalid", "Changes to a project in an image cannot be taken back.");
        await checkpoints.settle();
        const wanted = reversed(await netOf(stepsAfter(state.steps, turn), store));
        const { made, ...outcome } = await carryOut(project.folder, store, wanted, { onEdited });
        await addStep(state.steps, store, { by: "rewind", turn, changes: made });
        saveState(stateDir, state);
        await checkpoints.settle();
        for (const { path } of made) checkpoints.outside.delete(path);
        return outcome;
      }),
    keepOnly: (patch) =>
      checkpoints.inOrder(async () => {
        const firsts = state.steps.flatMap(({ changes }) => changes).reverse();
        const starts = new Map(
          [...firsts, ...(await netOf(state.steps, store))].map((one) => [one.path, one]),
        );
        await checkpoints.seal(await store.applied(patch, [...starts.values()], state.prefix));
      }),
    async finish() {
      const notes = await lastCheckpoint();
      const net = await checkpoints.net();
      const outside = [...checkpoints.outside];
      notes.push(...(await changeWarnings(net, store)), ...link.notes());
      if (project && checkpoints.hasWorked && state.source === "mount" && !state.streamed) {
        const accounted = new Set([...outside, ...net.map(({ path }) => path)]);
        notes.push(...(await folderWarnings(project, state, attachedAt, accounted)));
      }
      notes.push(
        ...about(outside, "These changed while no tool was running, so the diff and undo leave that out").map(
          (note) =>
            checkpoints.keptEarlier ? `${note} Their earlier versions are in ${earlierDir(stateDir)}.` : note,
        ),
        ...(await leftoversOf(stateDir, state)).map((left) => leftoverNote(left, runId)),
      );
      return { changes: changedFiles(net), notes };
    },
    close: () =>
      checkpoints.inOrder(async () => {
        checkpoints.stop();
        await site.close();
      }),
  };
}
