import { messageOf } from "../agent/errors.js";
import { HOME_LABEL, RUN_LABEL } from "../backend/backend.js";
import type { Image } from "../backend/images.js";
import type { Watch } from "../backend/watch.js";
import { RELAY_COMMAND, relayBase, relayFile } from "../network/relay-image.js";
import { homeId } from "../runs/home.js";
import type { Channel, Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import { startContainer } from "./container.js";
import type { Engine } from "./engine.js";
import { ensureBuilt, type Recipe, recipe, request } from "./images.js";
import { type ContainerPlan, READY } from "./spec.js";

const NOBODY = "65534:65534";
/** Room for a full window on every stream. */
const MEMORY_BYTES = 1024 ** 3;
/** Under any other runtime, such as gVisor or Kata, a container may have a network stack that no other can join. */
const SHARES_NAMESPACES = /^(runc|crun)$/;

export function relayRecipe(base?: string): Recipe {
  const files = { Dockerfile: relayFile("Dockerfile"), "relay.pl": relayFile("relay.pl") };
  return recipe("sandbox-agent/relay", files, { BASE: relayBase(base) });
}

export async function openRelay(
  engine: Engine,
  sandbox: Sandbox,
  spec: SandboxSpec,
  watch: Watch,
): Promise<Channel> {
  if (spec.runtime && !SHARES_NAMESPACES.test(spec.runtime)) {
    const script = 'command -v perl >/dev/null && exec perl -e "$0"; echo "$1" >&2';
    const missing = `with --runtime ${spec.runtime} it runs in the sandbox, whose image must have perl`;
    return sandbox.open(["sh", "-c", script, relayFile("relay.pl"), missing]);
  }

  const [image, network] = await Promise.all([relayImage(engine, watch), networkOf(engine, sandbox, watch)]);
  watch.signal.throwIfAborted();
  const container = await startContainer(engine, planRelay(engine, image.name, network, spec.runId));
  try {
    watch.signal.throwIfAborted();
    const channel = await container.open(RELAY_COMMAND);
    // So that whoever waits for the channel to close has waited for the container too.
    const destroy = channel._destroy.bind(channel);
    channel._destroy = (error, done) => void container.close().then(() => destroy(error, done));
    return channel;
  } catch (error) {
    await container.close();
    throw error;
  }
}

/** A failed build advises `--image`, which has no bearing on this one. */
async function relayImage(engine: Engine, watch: Watch): Promise<Image> {
  try {
    return await ensureBuilt(engine, relayRecipe(), watch);
  } catch (cause) {
    const [why] = messageOf(cause).split("\n");
    const advice = `Its image is built on ${relayBase()}, even with --image. Load that into the engine, or set SANDBOX_AGENT_BASE_IMAGE to a Debian image that the engine has.`;
    throw new Error(`${why}\n${advice}`, { cause });
  }
}

/** Podman will not remove a container that another has joined by name, which could leave a sandbox behind. */
async function networkOf(engine: Engine, { id }: Sandbox, { signal }: Watch): Promise<string> {
  if (engine.flavour !== "podman") return `container:${id}`;
  const { State } = (await request(engine, `GET /containers/${id}/json`, { signal })) as {
    State: { Pid: number };
  };
  return `ns:/proc/${State.Pid}/ns/net`;
}

/** It shares the sandbox's network and nothing else, so no command can signal it or read its files. */
function planRelay({ limits }: Engine, image: string, network: string, runId: string): ContainerPlan {
  return {
    exec: { User: NOBODY, Env: [], WorkingDir: "/" },
    create: {
      Image: image,
      Labels: { [RUN_LABEL]: runId, [HOME_LABEL]: homeId() },
      User: NOBODY,
      Entrypoint: ["sh", "-c", `echo ${READY}read -r _`],
      Cmd: ["relay"],
      Healthcheck: { Test: ["NONE"] },
      OpenStdin: true,
      StdinOnce: true,
      AttachStdin: true,
      HostConfig: {
        AutoRemove: true,
        CapDrop: ["ALL"],
        SecurityOpt: ["no-new-privileges"],
        ReadonlyRootfs: true,
        NetworkMode: network,
        LogConfig: { Type: "none", Config: {} },
        ...(limits.memory && { Memory: MEMORY_BYTES }),
      },
    },
  };
}
