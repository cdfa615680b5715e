// All of a pod's isolation policy.
import type { V1Container, V1Pod, V1PodSpec, V1VolumeMount } from "@kubernetes/client-node";
import { HOME_LABEL, RUN_LABEL } from "../backend/backend.js";
import type { Settings } from "../config/settings.js";
import { addAccount } from "../sandbox/account.js";
import { sh } from "../sandbox/quote.js";
import { FALLBACK_HOME, type SandboxSpec, SCRATCH, type User } from "../sandbox/sandbox.js";

/** What deploy/network-policy.yaml selects by. */
const NETWORK_LABEL = "sandbox-agent.network";
export type Reach = "closed" | "open" | "probe";

export const SANDBOX = "sandbox";
export const KEEPER = "keeper";

const NOBODY: User = { uid: 65534, gid: 65534 };
const MIB = 2 ** 20;
/** Beyond --timeout, which does not count a batch's set-up, its waits or its checks. */
const SPARE_SECONDS = 24 * 3600;
/** A sandbox spends most of its life waiting for the model. */
const CPU_RESERVED = 1 / 4;
const PATH = "PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH";
const SEED = "/.sandbox-agent-seed";

/** The pod's only main container, so the pod ends with it: a minute after the last heartbeat. */
const KEEP = `${PATH}
trap exit TERM; trap quiet=0 USR1; quiet=0
while [ $((quiet += 1)) -le 13 ]; do sleep 5 & wait $!; done`;

/** Runs in the keeper, and answers each line. */
export const HEARTBEAT = sh("while read -r _ && kill -USR1 1; do echo; done");

/** Reaps orphans, and as the first process cannot be killed. It runs once: a restart would have lost the files. */
const INIT = `${PATH}
mkdir ${SCRATCH}/.started || exit
exec 2>/dev/null; trap '' HUP INT QUIT TERM; mkdir -p "$1"
while sleep 2147483647; [ $? != 127 ]; do :; done`;

/** No root process may give the user a name and folders, so copies of them are mounted over the image's own. */
const PREPARE = `${PATH}
cd ${SEED}; cat /etc/passwd >passwd; cat /etc/group >group
${addAccount(SEED)}
shift 2
for folder; do mkdir folder-$#; [ -d "$folder" ] && cp -a "$folder/." folder-$#; chmod u+rwx folder-$#; shift; done`;

/** The client declares as classes what is only ever JSON. */
export type Plain<Model> = Pick<Model, keyof Model>;

export interface Placement extends Pick<Settings, "pullSecret" | "nodeSelector" | "runtime" | "timeout"> {
  homeId: string;
  /** A stock Debian, for its perl. */
  relayImage: string;
}

/**
 * The sandbox is a sidecar of the keeper, which shares only its network. So no command can stop the lifeline or the
 * relay, or keep the pod alive. `spec.env` is left out: it goes to each exec.
 */
export function planPod(spec: SandboxSpec, placement: Placement): V1Pod {
  const { image, user, root } = spec;
  const millis = (cpus: number): string => `${Math.max(1, Math.round(cpus * 1000))}m`;
  const memory = String(spec.memoryBytes);
  const resources = {
    requests: { cpu: millis(spec.cpus * CPU_RESERVED), memory },
    limits: { cpu: millis(spec.cpus), memory },
  };
  const seeded = user.uid !== 0;
  const folders = [...new Set([FALLBACK_HOME, root])].filter((folder) => folder !== "/");
  const copies: V1VolumeMount[] = [
    ...["passwd", "group"].map((file) => ({
      name: "seed",
      subPath: file,
      mountPath: `/etc/${file}`,
      readOnly: true,
    })),
    ...folders.map((mountPath, at) => ({
      name: "seed",
      subPath: `folder-${folders.length - at}`,
      mountPath,
    })),
  ];
  const prepare: V1Container = {
    ...container("prepare", image, user, sh(PREPARE, String(user.uid), String(user.gid), ...folders)),
    resources,
    volumeMounts: [{ name: "seed", mountPath: SEED }],
  };
  const sandbox: V1Container = {
    ...container(SANDBOX, image, user, sh(INIT, root)),
    resources,
    restartPolicy: "Always",
    volumeMounts: [{ name: "scratch", mountPath: SCRATCH }, ...(seeded ? copies : [])],
  };
  const reach = spec.network === "full" ? "open" : "closed";
  return pod(
    spec.runId,
    reach,
    { ...placement, runtime: spec.runtime },
    {
      initContainers: seeded ? [prepare, sandbox] : [sandbox],
      // The relay needs room for a full window on every stream.
      containers: [spec.relay ? keeper(placement.relayImage, 1024 * MIB) : keeper(image, 64 * MIB)],
      volumes: [
        { name: "scratch", emptyDir: { medium: "Memory", sizeLimit: "64Mi" } },
        ...(seeded ? [{ name: "seed", emptyDir: {} }] : []),
      ],
    },
  );
}

/** A keeper alone, placed and labelled as a sandbox would be. */
export function planProbe(runId: string, reach: Reach, placement: Placement): V1Pod {
  return pod(runId, reach, placement, { containers: [keeper(placement.relayImage, 64 * MIB)] });
}

function pod(runId: string, reach: Reach, placement: Placement, parts: Plain<V1PodSpec>): V1Pod {
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { labels: { [RUN_LABEL]: runId, [HOME_LABEL]: placement.homeId, [NETWORK_LABEL]: reach } },
    spec: {
      ...parts,
      restartPolicy: "Never",
      activeDeadlineSeconds: Math.ceil(placement.timeout) + SPARE_SECONDS,
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: { seccompProfile: { type: "RuntimeDefault" } },
      runtimeClassName: placement.runtime,
      imagePullSecrets: placement.pullSecret.map((name) => ({ name })),
      nodeSelector: Object.fromEntries(placement.nodeSelector.map((pair) => pair.split("="))),
      // A look-up then fails at once, where a dropped one would hang.
      ...(reach !== "open" && { dnsPolicy: "None", dnsConfig: { nameservers: ["127.0.0.1"] } }),
    },
  };
}

function keeper(image: string, memoryBytes: number): V1Container {
  return {
    ...container(KEEPER, image, NOBODY, sh(KEEP)),
    resources: {
      requests: { cpu: "10m", memory: "16Mi" },
      limits: { cpu: "1", memory: String(memoryBytes) },
    },
  };
}

function container(name: string, image: string, { uid, gid }: User, argv: string[]): Plain<V1Container> {
  return {
    name,
    image,
    // The kubelet expands $(NAME), and reads $$ as $.
    command: argv.map((word) => word.replaceAll("$", () => "$$")),
    workingDir: "/",
    terminationMessagePolicy: "FallbackToLogsOnError",
    securityContext: {
      runAsUser: uid,
      runAsGroup: gid,
      runAsNonRoot: uid !== 0,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      readOnlyRootFilesystem: name !== SANDBOX,
    },
  };
}
