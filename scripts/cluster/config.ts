import { generateKeyPairSync, randomUUID } from "node:crypto";
import { join } from "node:path";

export function kubeconfig(cluster: object, token: string, namespace?: string): string {
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "test", cluster }],
    users: [{ name: "test", user: { token } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace } }],
    "current-context": "test",
  });
}

/** The files that node.sh expects in `dir`, by name. */
export function nodeFiles(dir: string, pauseImage: string): Record<string, string> {
  const token = randomUUID();
  const authority = join(dir, "certificates/apiserver.crt");
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return {
    "tokens.csv": `${token},admin,admin,system:masters\n`,
    "accounts.key": String(privateKey.export({ type: "sec1", format: "pem" })),
    "admin.yaml": kubeconfig(
      { server: "https://10.244.0.1:6443", "certificate-authority": authority },
      token,
    ),
    "containerd.toml": `version = 2
root = "${dir}/cache/containerd"
state = "/run/containerd"
grpc.address = "${dir}/containerd.sock"
[plugins."io.containerd.internal.v1.opt"]
path = "/run/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${pauseImage}"
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "${dir}" }
`,
    "bridge.conflist": JSON.stringify({
      cniVersion: "0.4.0",
      name: "pods",
      plugins: [{ type: "bridge", bridge: "cni0", ipam: { type: "host-local", subnet: "10.244.0.0/24" } }],
    }),
    "kubelet.yaml": JSON.stringify({
      apiVersion: "kubelet.config.k8s.io/v1beta1",
      kind: "KubeletConfiguration",
      containerRuntimeEndpoint: `unix://${dir}/containerd.sock`,
      authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
      authorization: { mode: "AlwaysAllow" },
      volumePluginDir: "/run/volume-plugins",
      cgroupsPerQOS: false,
      enforceNodeAllocatable: [],
      singleProcessOOMKill: true,
      oomScoreAdj: 0,
      failSwapOn: false,
      makeIPTablesUtilChains: false,
      protectKernelDefaults: true,
      resolvConf: "",
      evictionHard: { "memory.available": "1Mi" },
      imageGCHighThresholdPercent: 100,
    }),
  };
}
