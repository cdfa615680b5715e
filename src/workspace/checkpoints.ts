import { statSync, utimesSync, writeFileSync } from "node:fs";
import { keepEarlier } from "./earlier.js";
import { type Folder, orAbsent } from "./folder.js";
import { FolderTracker } from "./folder-tracker.js";
import type { Link } from "./link.js";
import { type NetChange, netOf } from "./net.js";
import { type Change, type State, type Step, saveState, stored } from "./state.js";
import type { Store } from "./store.js";

const PULSE_MS = 200;
/** How long after its last pulse a killed run's sandbox may still have written. */
const AFTERLIFE_MS = 1200;

/** Decides whose each change is: the agent's if its tools were running. Its calls take effect in order. */
export class Checkpoints {
  /** Paths that changed while no tool was running, once one has. */
  readonly outside = new Set<string>();
  /** Whether what some of those held before has been put aside. */
  keptEarlier = false;
  hasWorked = false;
  /** Whether the agent has a job running in a workspace that nobody else writes. */
  hasJobs = (): boolean => false;
  #hadJobs = false;
  #queue: Promise<unknown> = Promise.resolve();
  #pulse?: NodeJS.Timeout;
  #sealed = false;

  constructor(
    private readonly runDir: string,
    private readonly state: State,
    private readonly store: Store,
    private readonly link: Link,
  ) {}

  inOrder<Result>(work: () => Promise<Result>): Promise<Result> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  beforeTools(): Promise<void> {
    return this.inOrder(async () => {
      if (this.#pulse || this.#sealed) return;
      await this.settle();
      const file = stored(this.runDir, "pulse");
      writeFileSync(file, "");
      this.#pulse = setInterval(
        () => orAbsent(() => utimesSync(file, new Date(), new Date())),
        PULSE_MS,
      ).unref();
      this.hasWorked = this.state.unsettled = true;
      saveState(this.runDir, this.state);
    });
  }

  /** If this fails, the turn stays unsettled, and whoever next needs a checkpoint tries again. */
  afterTools(turn: number): void {
    const until = Date.now();
    this.inOrder(async () => {
      this.state.turn = turn - 1;
      if (this.state.unsettled) await this.settle(until);
      this.state.turn = turn;
    }).catch(() => {});
  }

  /** Call it inside `inOrder`. */
  async settle(until = Date.now()): Promise<void> {
    const { state } = this;
    this.stop();
    if (this.#sealed) return;
    const hadJobs = this.#hadJobs;
    this.#hadJobs = this.hasJobs();
    let others: Change[] = [];
    const record = async (changes: Change[]): Promise<void> => {
      if (!state.unsettled && !hadJobs) return void (others = changes);
      const turn = state.turn + Number(state.unsettled);
      await addStep(state.steps, this.store, { by: "agent", turn, changes });
      Object.assign(state, { turn, unsettled: false });
      saveState(this.runDir, state);
    };
    const { seen, unsettled } = state;
    const users = await this.link.settle(record, unsettled ? until : undefined).catch((error: unknown) => {
      if (state.unsettled) state.seen = seen;
      throw error;
    });
    if (!this.hasWorked) return;
    const outside = [...others, ...users];
    for (const { path } of outside) this.outside.add(path);
    // A process that the agent left running may have made them.
    if (
      state.source === "mount" &&
      (await keepEarlier(this.runDir, this.store, `turn-${state.turn}`, outside))
    )
      this.keptEarlier = true;
  }

  net(): Promise<NetChange[]> {
    return this.inOrder(() => netOf(this.state.steps, this.store));
  }

  /** From now on these changes are all that the run did. Call it inside `inOrder`. */
  async seal(changes: Change[]): Promise<void> {
    const steps: Step[] = [];
    await addStep(steps, this.store, { by: "agent", turn: this.state.turn, changes });
    this.stop();
    this.#sealed = true;
    this.outside.clear();
    saveState(this.runDir, Object.assign(this.state, { steps, unsettled: false }));
  }

  stop(): void {
    clearInterval(this.#pulse);
    this.#pulse = undefined;
  }
}

/** The content is kept before the step names it, so that a kill leaves no step without its content. */
export async function addStep(steps: Step[], store: Store, { changes, ...step }: Step): Promise<void> {
  if (changes.length === 0) return;
  await store.keep(changes);
  steps.push({ ...step, changes: changes.map(({ path, before, after }) => ({ path, before, after })) });
}

/** Takes the checkpoint that a killed run owes. What was written after its death is the user's. */
export async function recover(runDir: string, state: State, store: Store, folder: Folder): Promise<void> {
  const pulse = orAbsent(() => statSync(stored(runDir, "pulse")));
  // A run that streamed wrote nothing here that it had not recorded.
  const changes = pulse && !state.streamed ? await new FolderTracker(folder, store, state).scan() : [];
  const isLate = ({ at = 0 }): boolean => at > (pulse?.mtimeMs ?? 0) + AFTERLIFE_MS;
  const agents = changes.filter((change) => !isLate(change));
  state.turn += 1;
  // The agent may have changed them first.
  await keepEarlier(runDir, store, `turn-${state.turn}`, changes.filter(isLate));
  await addStep(state.steps, store, { by: "agent", turn: state.turn, changes: agents });
  saveState(runDir, Object.assign(state, { unsettled: false, seen: [] }));
}
