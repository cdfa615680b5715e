// What a pod's status means.
import type { V1ContainerStatus, V1Pod } from "@kubernetes/client-node";
import { RunError } from "../agent/errors.js";
import { Disrupted } from "../backend/disrupted.js";
import { KEEPER } from "./spec.js";

export const PUSH_ADVICE = "`sandbox-agent image build --tag NAME --push` puts an image in a registry.";

const PULL_FAILED = /^(ErrImagePull|ImagePullBackOff|RegistryUnavailable)$/;
const HOPELESS = /^(InvalidImageName|ErrImageNeverPull|CreateContainerConfigError|RunContainerError)$/;

export type Standing =
  | { is: "running" }
  /** `for` names the patience that applies. */
  | { is: "waiting"; for: "room" | "pull" | "start"; cause: string; advice: string }
  | { is: "over"; error: RunError };

/** `pod` is undefined once it is gone. */
export function standingOf(pod: V1Pod | undefined): Standing {
  const { initContainerStatuses = [], containerStatuses = [], conditions = [] } = pod?.status ?? {};
  const containers = [...initContainerStatuses, ...containerStatuses];
  const error = endOf(pod, containers);
  if (error) return { is: "over", error };
  const main = containers.filter(({ name, state }) => name === KEEPER && state?.running);
  if (main.length > 0) return { is: "running" };

  const unscheduled = conditions.find(({ type, status }) => type === "PodScheduled" && status === "False");
  if (unscheduled) {
    const cause = `The pod is unschedulable${told(unscheduled.message)}`;
    const advice = "Lower --memory, --cpus or --concurrency, or check --node-selector.";
    return { is: "waiting", for: "room", cause, advice };
  }
  for (const { image, state } of containers) {
    if (!PULL_FAILED.test(state?.waiting?.reason ?? "")) continue;
    const cause = `The cluster cannot pull ${image}${told(state?.waiting?.message)}`;
    return { is: "waiting", for: "pull", cause, advice: `Check the name and --pull-secret. ${PUSH_ADVICE}` };
  }
  const waiting = containers.find(({ state }) => state?.waiting)?.state?.waiting;
  const cause = `The pod is pending${told(waiting?.message ?? waiting?.reason)}`;
  return { is: "waiting", for: "start", cause, advice: "`kubectl get events` may say why." };
}

function endOf(pod: V1Pod | undefined, containers: V1ContainerStatus[]): RunError | undefined {
  const { phase, reason, message, conditions = [] } = pod?.status ?? {};
  const disruption = conditions.find(({ type, status }) => type === "DisruptionTarget" && status === "True");
  if (disruption || reason === "Evicted") {
    return new Disrupted(`The sandbox's pod was evicted${told(message ?? disruption?.message)}`);
  }
  if (!pod || pod.metadata?.deletionTimestamp)
    return new Disrupted("The sandbox's pod was stopped or removed.");
  if (reason === "DeadlineExceeded") {
    return new RunError("error", "The sandbox's pod reached its deadline, a day beyond --timeout.");
  }
  if (phase === "Failed" && reason)
    return new Disrupted(`The node gave up the pod (${reason})${told(message)}`);
  const stopped = containers.map(stopOf).find((error) => error);
  if (stopped || (phase !== "Failed" && phase !== "Succeeded")) return stopped;
  return new Disrupted("The sandbox's pod ended, having heard nothing from this process for a minute.");
}

function stopOf({ name, image, state, lastState }: V1ContainerStatus): RunError | undefined {
  // The earlier end is the cause of the later one.
  const ended = lastState?.terminated ?? state?.terminated;
  if (ended?.reason === "OOMKilled" || ended?.message?.includes("init was OOM-killed")) {
    return outOfMemory(name);
  }
  const failed = ended?.reason === "StartError" || HOPELESS.test(state?.waiting?.reason ?? "");
  if (failed) {
    const said = ended?.message ?? state?.waiting?.message ?? "";
    return /exec.*\bsh\b.*(no such file|not found)/i.test(said)
      ? new RunError("error", `The image ${image} has no sh. Choose one that has a shell with --image.`)
      : new RunError("error", `The pod did not start from ${image}${told(said)}`);
  }
  if (!ended?.exitCode) return undefined;
  return new Disrupted(
    `The pod's ${name} container exited with code ${ended.exitCode}${told(ended.message)}`,
  );
}

/** Ends a sentence with what the cluster said. */
function told(message: string | undefined): string {
  const said = message?.trim().slice(0, 600).replace(/\.$/, "");
  return said ? `: ${said}.` : ".";
}

export function outOfMemory(container: string): Disrupted {
  return new Disrupted(`The pod's ${container} container ran out of memory. Raise --memory.`);
}
