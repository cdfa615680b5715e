import type { ContainerCreateOptions } from "dockerode";
import { HOME_LABEL, RUN_LABEL } from "../backend/backend.js";
import { addAccount } from "../sandbox/account.js";
import { FALLBACK_HOME, type SandboxSpec, SCRATCH, type User } from "../sandbox/sandbox.js";
import type { Engine } from "./engine.js";
import { mapUser } from "./identity.js";

/** What the main process prints once it holds its stdin. */
export const READY = "ready\n";

/**
 * The main process ends when the orchestrator's end of its stdin closes, and the container goes with it.
 * First it gives an unknown user a name and a home, and opens an unmounted root, which Podman gives to this
 * process's user. The last pause lets a write that was cut short tidy up.
 */
const LIFELINE = `PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
if [ "$1" != 0 ]; then
  mkdir -p -m 777 ${FALLBACK_HOME}
  ${addAccount("/etc")}
fi 2>/dev/null
[ "$3" ] && chmod 777 "$3" 2>/dev/null
echo ${READY}while read -r _; do :; done
sleep 0.2`;

export interface ContainerPlan {
  create: ContainerCreateOptions;
  /** Given to each exec rather than the container, so that no value shows in `inspect` or lands in a commit. */
  exec: { User: string; Env: string[]; WorkingDir: string };
}

export interface Host {
  engine: Pick<Engine, "flavour" | "rootless" | "selinux" | "cpus" | "limits">;
  /** The user who runs the orchestrator. */
  self: User;
  homeId: string;
}

/** All of the sandbox's isolation policy. */
export function planContainer(spec: SandboxSpec, { engine, self, homeId }: Host): ContainerPlan {
  const { user, usernsMode } = mapUser(engine, spec.user, self);
  const mounted = spec.mounts.some(({ target }) => target === spec.root);
  return {
    exec: {
      User: `${user.uid}:${user.gid}`,
      Env: Object.entries(spec.env).map(([name, value]) => `${name}=${value}`),
      WorkingDir: "/",
    },
    create: {
      Image: spec.image,
      Labels: { [RUN_LABEL]: spec.runId, [HOME_LABEL]: homeId },
      // Never the tools' user, so that no command can stop the lifeline, or keep it open.
      // But an exec is given added capabilities only if the container's own user is root.
      User: user.uid === 0 && !spec.capabilities ? "65534:65534" : "0:0",
      Entrypoint: ["sh", "-c", LIFELINE, "lifeline"],
      Cmd: [String(user.uid), String(user.gid), mounted ? "" : spec.root],
      WorkingDir: mounted ? "/" : spec.root,
      Healthcheck: { Test: ["NONE"] },
      OpenStdin: true,
      StdinOnce: true,
      AttachStdin: true,
      HostConfig: {
        AutoRemove: true,
        Init: true,
        CapDrop: ["ALL"],
        CapAdd: spec.capabilities && [...spec.capabilities],
        // The alternative under SELinux is to relabel the user's files, which outlasts the run.
        SecurityOpt: [
          "no-new-privileges",
          ...(engine.selinux && spec.mounts.length > 0 ? ["label=disable"] : []),
        ],
        NetworkMode: spec.network === "full" ? "bridge" : "none",
        Mounts: spec.mounts.map(({ source, target, readOnly }) => ({
          Type: "bind",
          Source: source,
          Target: target,
          ReadOnly: readOnly,
        })),
        Tmpfs: { [SCRATCH]: "rw,mode=1777,size=64m" },
        LogConfig: { Type: "none", Config: {} },
        Runtime: spec.runtime,
        UsernsMode: usernsMode,
        ...(engine.limits.memory && { Memory: spec.memoryBytes }),
        ...(engine.limits.swap && { MemorySwap: spec.memoryBytes }),
        ...(engine.limits.pids && { PidsLimit: spec.pids }),
        ...(engine.limits.cpu && {
          CpuPeriod: 100_000,
          CpuQuota: Math.round(Math.min(spec.cpus, engine.cpus) * 100_000),
        }),
      },
    },
  };
}
