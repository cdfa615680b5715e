/** What scripts/cluster/main.ts gives its command, beside a KUBECONFIG that has only the shipped Role. */
export interface Provided {
  /** kubectl as an administrator, in the namespace of that KUBECONFIG. */
  kubectl: string[];
  images: Record<"debian" | "busybox" | "base", string>;
  /** Whether the cluster was started for the command, which then runs in its node's network namespace. */
  isPrivate: boolean;
}

export const PROVIDED = "SANDBOX_AGENT_TEST_CLUSTER";

export function provided(): Provided {
  const given = process.env[PROVIDED];
  if (!given) throw new Error("There is no cluster. Run this with `npm run cluster -- COMMAND…`.");
  return JSON.parse(given);
}
