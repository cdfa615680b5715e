import { RunError } from "../agent/errors.js";
import { type Backend, HOME_LABEL, type Resource, RUN_LABEL } from "../backend/backend.js";
import { homeId } from "../runs/home.js";
import { removeContainer, startSandbox } from "./container.js";
import type { Engine } from "./engine.js";
import { imageStore } from "./image-store.js";
import { openRelay } from "./relay.js";

export function dockerBackend(engine: Engine, runtime?: string): Backend {
  if (runtime && !engine.runtimes.includes(runtime)) {
    throw new RunError(
      "invalid",
      `The engine has no runtime "${runtime}". It has: ${engine.runtimes.join(", ")}.`,
    );
  }
  const unlimited = (["memory", "cpu", "pids"] as const).filter((name) => !engine.limits[name]);
  return {
    description: `${engine.flavour} ${engine.version}${engine.rootless ? ", rootless," : ""} at ${engine.address}`,
    canMount: true,
    warnings:
      unlimited.length > 0
        ? [`This engine cannot limit ${unlimited.join(", ")}. Give it those cgroup controllers.`]
        : [],
    images: imageStore(engine),
    start: (spec) => startSandbox(engine, spec),
    openRelay: (sandbox, spec, watch) => openRelay(engine, sandbox, spec, watch),
    resources: () => containersOf(engine),
  };
}

async function containersOf({ docker }: Engine): Promise<Resource[]> {
  const containers = await docker.listContainers({
    all: true,
    filters: { label: [`${HOME_LABEL}=${homeId()}`] },
    abortSignal: AbortSignal.timeout(60_000),
  });
  return containers.map(({ Id, Labels }) => ({
    runId: Labels[RUN_LABEL] ?? "",
    name: `container ${Id.slice(0, 12)}`,
    remove: () => removeContainer(docker.getContainer(Id)),
  }));
}
