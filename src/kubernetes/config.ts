// Not the index, from which a bundler cannot leave out the generated API.
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { messageOf, RunError } from "../agent/errors.js";
import type { Settings } from "../config/settings.js";

/** The context that the client makes up, for a port of localhost, when it finds no credentials. */
const MADE_UP = "loaded-context";

/** A cluster, and who we are there. */
export interface Cluster {
  config: Pick<KubeConfig, "applyToHTTPSOptions">;
  server: string;
  namespace: string;
}

/** From KUBECONFIG, ~/.kube/config or the pod's own service account, in that order. */
export function findCluster(settings: Pick<Settings, "kubeContext" | "namespace">): Cluster {
  const config = new KubeConfig();
  try {
    // As for kubectl, the first file's current context wins.
    config.loadFromDefault(undefined, true);
  } catch (error) {
    // The rest of a YAML error quotes the file, tokens and all.
    throw new RunError("invalid", `The kubeconfig cannot be read: ${messageOf(error).split("\n")[0]}`);
  }
  return chooseCluster(config, settings);
}

export function chooseCluster(
  config: KubeConfig,
  { kubeContext, namespace }: Pick<Settings, "kubeContext" | "namespace">,
): Cluster {
  const names = config.contexts.map(({ name }) => name).filter((name) => name !== MADE_UP);
  if (names.length === 0) {
    throw new RunError(
      "invalid",
      "No Kubernetes cluster is set up here. Set KUBECONFIG, or write ~/.kube/config.",
    );
  }
  const name = kubeContext ?? config.currentContext;
  if (!names.includes(name)) {
    const problem = name ? `has no context "${name}"` : "has no current context";
    throw new RunError(
      "invalid",
      `The kubeconfig ${problem}. Give --kube-context one of: ${names.join(", ")}.`,
    );
  }
  config.setCurrentContext(name);
  const server = config.getCurrentCluster()?.server;
  if (!server || !/^https?:/.test(server) || !URL.canParse(server)) {
    throw new RunError("invalid", `The kubeconfig's context "${name}" has no cluster with a server's URL.`);
  }
  return {
    config,
    server: server.replace(/\/+$/, ""),
    namespace: namespace ?? (config.getContextObject(name)?.namespace?.trim() || "default"),
  };
}
