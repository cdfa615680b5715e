import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { V1Pod, V1PodList } from "@kubernetes/client-node";
import { messageOf, RunError } from "../agent/errors.js";
import { Disrupted } from "../backend/disrupted.js";
import type { Watch } from "../backend/watch.js";
import { debug } from "../log.js";
import type { Channel } from "../sandbox/sandbox.js";
import { type Api, isRefusal, pause } from "./api.js";
import { openExec, type Process } from "./exec.js";
import { holdLifeline } from "./lifeline.js";
import { backOff } from "./patience.js";
import { HEARTBEAT, KEEPER, type Plain } from "./spec.js";
import { standingOf } from "./status.js";

const MAX_STARTS = 3;
const WATCH_SECONDS = 600;
const STEP = "Waiting for the cluster";

/** A pod that lives for as long as this process sends it heartbeats. */
export class Pod {
  readonly name = `sandbox-agent-${randomBytes(6).toString("hex")}`;
  address = "";
  private readonly loss = new AbortController();
  /** Aborts when the pod is lost or closed. */
  private readonly over = new AbortController();
  private readonly channels = new Set<Channel>();
  private closing: Promise<void> | undefined;

  private constructor(private readonly api: Api) {
    setMaxListeners(0, this.over.signal);
  }

  /** Resolves once it runs. One that is disrupted before that is replaced. */
  static async start(api: Api, plan: V1Pod, watch: Watch): Promise<Pod> {
    for (let tries = 1; ; tries++) {
      watch.signal.throwIfAborted();
      const pod = new Pod(api);
      try {
        await pod.create(plan, watch);
        await pod.untilRunning(watch);
        const beat = (): Promise<Channel> => pod.open({ container: KEEPER, argv: HEARTBEAT });
        holdLifeline(beat, pod.over.signal).catch((error: unknown) => pod.lose(error));
        return pod;
      } catch (error) {
        await pod.close();
        if (!(error instanceof Disrupted)) throw error;
        if (tries === MAX_STARTS)
          throw new RunError("error", `${error.message} It was tried ${tries} times.`);
        watch.emit({ type: "notice", level: "warning", text: `${error.message} Another is being started.` });
        await pause(backOff(api.patience, tries), watch.signal);
      }
    }
  }

  /** Aborts, with the cause, if it ends before it is closed. */
  get lost(): AbortSignal {
    return this.loss.signal;
  }

  async open(process: Omit<Process, "pod">): Promise<Channel> {
    const { signal } = this.over;
    const channel = await openExec(this.api, { ...process, pod: this.name }, signal).catch(
      (error: unknown) => {
        // Its tries are used up. Any other error is the caller's, such as a NUL in an argument.
        if (error instanceof RunError) this.lose(new Disrupted(error.message));
        throw error;
      },
    );
    this.channels.add(channel);
    channel.once("close", () => this.channels.delete(channel));
    if (signal.aborted) channel.destroy();
    return channel;
  }

  lose(cause: unknown): void {
    if (this.over.signal.aborted) return;
    this.loss.abort(cause);
    this.end(cause);
  }

  close(): Promise<void> {
    this.end(new Error("The pod is closed."));
    // Few tries, since a pod that stays ends by itself.
    this.closing ??= removePod(this.api, this.name, 4).catch((error: unknown) =>
      debug("pod not removed", { reason: messageOf(error) }),
    );
    return this.closing;
  }

  private end(cause: unknown): void {
    this.over.abort(cause);
    for (const channel of this.channels) channel.destroy();
  }

  private async create(plan: Plain<V1Pod>, { signal, emit }: Watch): Promise<void> {
    const { api, name } = this;
    const body = { ...plan, metadata: { name, labels: plan.metadata?.labels } };
    const until = Date.now() + api.patience.room;
    for (let tries = 1; ; tries++) {
      try {
        await api.call("POST", api.pods, { signal, body });
        return;
      } catch (error) {
        // A try whose answer was lost made it.
        if (isRefusal(error, 409) && /already exists/.test(error.message)) return;
        // The other conflict is between two pods that update a quota at once.
        const full =
          isRefusal(error, 409) ||
          (isRefusal(error, 403) && /exceeded quota|status unknown for quota/.test(error.message));
        if (!full) throw error;
        const cause = `The namespace is over quota. ${messageOf(error)}.`;
        if (Date.now() >= until)
          throw new RunError("error", `${cause} Lower --memory, --cpus or --concurrency.`);
        if (tries === 1) emit({ type: "progress", step: STEP, detail: cause });
        await pause(backOff(api.patience, tries), signal);
      }
    }
  }

  /** The pod is followed from here until it is over. */
  private async untilRunning({ signal, emit }: Watch): Promise<void> {
    const timers = new Map<string, NodeJS.Timeout>();
    let last = { for: "start", cause: "The pod is pending.", advice: "" };
    let running = false;
    const giveUp = (): void => this.lose(new RunError("error", `${last.cause} ${last.advice}`.trim()));
    const stop = (): void => this.end(signal.reason);
    timers.set("start", setTimeout(giveUp, this.api.patience.start));
    signal.addEventListener("abort", stop);
    if (signal.aborted) stop();

    await new Promise<void>((resolve, reject) => {
      const see = (pod: V1Pod | undefined): void => {
        const standing = standingOf(pod);
        if (standing.is === "over") this.lose(standing.error);
        if (standing.is === "running") {
          this.address = pod?.status?.podIP ?? "";
          running = true;
          resolve();
        }
        if (standing.is !== "waiting" || running) return;
        if (standing.for !== "start" && standing.cause !== last.cause) {
          emit({ type: "progress", step: STEP, detail: standing.cause });
        }
        if (standing.for !== last.for && last.for !== "start") {
          clearTimeout(timers.get(last.for));
          timers.delete(last.for);
        }
        if (!timers.has(standing.for))
          timers.set(standing.for, setTimeout(giveUp, this.api.patience[standing.for]));
        last = standing;
      };
      // A running pod outlasts an API server that does not answer, unless its execs fail too.
      this.follow(see, () => running).catch(reject);
    }).finally(() => {
      for (const timer of timers.values()) clearTimeout(timer);
      signal.removeEventListener("abort", stop);
    });
  }

  private async follow(see: (pod: V1Pod | undefined) => void, mayWait: () => boolean): Promise<never> {
    const { api, name } = this;
    const { signal } = this.over;
    const path = `${api.pods}?fieldSelector=metadata.name%3D${name}`;
    for (;;) {
      let listed = false;
      try {
        const { items, metadata } = await api.call<V1PodList>("GET", path, { signal });
        listed = true;
        see(items[0]);
        const since = `${path}&resourceVersion=${metadata?.resourceVersion}`;
        for await (const pod of api.watch<V1Pod>(since, WATCH_SECONDS, signal)) see(pod);
      } catch (error) {
        signal.throwIfAborted();
        if (!listed && !mayWait()) throw error;
        debug("the watch broke", { reason: messageOf(error) });
      }
      await pause(backOff(api.patience, 2), signal);
    }
  }
}

export async function removePod(api: Api, name: string, maxTries?: number): Promise<void> {
  await api.call("DELETE", `${api.pods}/${name}`, { maxTries }).catch((error: unknown) => {
    if (!isRefusal(error, 404)) throw error;
  });
}
