import type { Channel, Sandbox, SandboxSpec } from "../sandbox/sandbox.js";
import type { Images } from "./images.js";
import type { Watch } from "./watch.js";

/** The labels on all that a back end creates: the run, and the state folder that the run belongs to. */
export const RUN_LABEL = "sandbox-agent.run";
export const HOME_LABEL = "sandbox-agent.home";

/** The back end has no such path, or will not share it: it is probably not on this machine. */
export class MountsRefused extends Error {}

/** A container or pod that a run with this state folder made. */
export interface Resource {
  runId: string;
  /** For people, such as "container 3f2a9c". */
  name: string;
  remove(): Promise<void>;
}

/** Where sandboxes run. */
export interface Backend {
  /** For people, such as "docker 28.1 at unix:///run/docker.sock". */
  readonly description: string;
  /** Whether it may be able to mount folders of this machine. */
  readonly canMount: boolean;
  /** What it cannot enforce, one sentence each. */
  readonly warnings: readonly string[];
  readonly images: Images;
  /** Where a closed network is not a given: rejects unless it is shown to be closed. `start` does so too. */
  confirmClosed?(watch: Watch): Promise<void>;
  start(spec: SandboxSpec, watch: Watch): Promise<Sandbox>;
  /** Starts the relay in the sandbox's network namespace. It ends when the stream is destroyed. */
  openRelay(sandbox: Sandbox, spec: SandboxSpec, watch: Watch): Promise<Channel>;
  resources(): Promise<Resource[]>;
}
