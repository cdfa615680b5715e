import type { Duplex } from "node:stream";
import type Dockerode from "dockerode";
import { messageOf, RunError } from "../agent/errors.js";
import { MountsRefused } from "../backend/backend.js";
import { debug } from "../log.js";
import { homeId } from "../runs/home.js";
import { withLanes } from "../sandbox/lanes.js";
import type { Channel, Container, Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import type { Engine } from "./engine.js";
import { channelOver } from "./frames.js";
import { type ContainerPlan, planContainer, READY } from "./spec.js";

const START_MS = 120_000;
const REMOVE_MS = 30_000;

export async function startSandbox(engine: Engine, spec: SandboxSpec): Promise<Sandbox> {
  const self = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  const container = await startContainer(engine, planContainer(spec, { engine, self, homeId: homeId() }));
  return withLanes(container, spec.root);
}

/** Starts a container whose main process prints `READY` and then lives as long as its stdin is open. */
export async function startContainer(engine: Engine, plan: ContainerPlan): Promise<Container> {
  const lost = new AbortController();
  let container: Dockerode.Container | undefined;
  let lifeline: Channel | undefined;
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closing ??= removeContainer(container).finally(() => lifeline?.destroy());
    return closing;
  };
  try {
    container = await within(START_MS, engine.docker.createContainer(inBody(plan.create)));
    const attach = { hijack: true, stream: true, stdin: true, stdout: true, stderr: true };
    lifeline = channelOver((await within(START_MS, container.attach(attach))) as unknown as Duplex);
    await within(START_MS, Promise.all([container.start(), ready(lifeline)]));
  } catch (error) {
    await close();
    throw startFailure(error, plan.create.Image ?? "");
  }
  debug("container started", { id: container.id });
  const started = container;
  const onEnd = async (): Promise<void> => {
    if (!closing) lost.abort(await whyLost(engine));
  };
  if (lifeline.readableEnded) void onEnd();
  else lifeline.once("end", () => void onEnd());
  return { id: started.id, lost: lost.signal, close, open: (argv) => open(started, plan.exec, argv) };
}

async function open(
  container: Dockerode.Container,
  as: ContainerPlan["exec"],
  argv: readonly string[],
): Promise<Channel> {
  const options = { ...as, Cmd: [...argv], AttachStdin: true, AttachStdout: true, AttachStderr: true };
  const exec = await within(START_MS, container.exec(inBody(options)));
  const start = { hijack: true, stdin: true, ...inBody({ Detach: false, Tty: false }) };
  return channelOver(await within(START_MS, exec.start(start)));
}

function ready(lifeline: Channel): Promise<void> {
  return new Promise((resolve, reject) => {
    let said = "";
    lifeline.on("data", (chunk: Buffer) => {
      said = `${said}${chunk.toString()}`.slice(-1000);
      if (said.endsWith(READY)) resolve();
    });
    // Late, so that the engine's own answer to `start`, which says more, comes first.
    lifeline.once("end", () =>
      setTimeout(() => reject(new Error(`${said}${lifeline.stderr()}`)), 1000).unref(),
    );
  });
}

export async function removeContainer(container: Dockerode.Container | undefined): Promise<void> {
  if (!container) return;
  const gone = within(REMOVE_MS, container.remove({ force: true, v: true })).catch((error: unknown) => {
    // The engine's own removal got there first.
    if ((error as { statusCode?: number }).statusCode !== 409) throw error;
    return within(REMOVE_MS, container.wait({ condition: "removed" }));
  });
  await gone.catch((error: unknown) => debug("container not removed", { reason: messageOf(error) }));
}

async function whyLost(engine: Engine): Promise<RunError> {
  try {
    await within(1000, engine.docker.ping());
    return new RunError("error", "The sandbox's container was stopped or removed during the run.");
  } catch {
    return new RunError("error", `The engine at ${engine.address} stopped answering during the run.`);
  }
}

function startFailure(error: unknown, image: string): Error {
  const said = messageOf(error)
    .replace(/^\(HTTP code \d+\)[^-]*- /, "")
    .trim();
  if (/bind source path does not exist|mounts denied|statfs .*: no such file|mount source path/i.test(said)) {
    return new MountsRefused(`The engine cannot mount the project: ${said}`);
  }
  if (/exec.*\bsh\b.*(no such file|not found)/i.test(said)) {
    return new RunError("error", `The image ${image} has no sh. Choose one that has a shell with --image.`);
  }
  return new RunError("error", `The sandbox did not start from ${image}: ${said || "it exited at once"}`);
}

/** Otherwise dockerode copies the whole body, variables included, into the URL. */
function inBody<Body extends object>(body: Body): Body {
  return { _query: {}, _body: body } as Body;
}

/** dockerode leaves a promise pending if the connection drops in the middle of a reply. */
function within<T>(ms: number, work: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`the engine did not answer in ${ms / 1000} s`)), ms);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}
