// Nothing in the API says whether policies are enforced, so three pods of our own find out.
import { once } from "node:events";
import { addAbortSignal } from "node:stream";
import { text } from "node:stream/consumers";
import type { V1NetworkPolicyList } from "@kubernetes/client-node";
import { RunError } from "../agent/errors.js";
import type { Watch } from "../backend/watch.js";
import { markLive } from "../runs/live.js";
import { newRunId } from "../runs/store.js";
import { deadline } from "../sandbox/deadline.js";
import type { Api } from "./api.js";
import { Pod } from "./pod.js";
import { gapIn } from "./policies.js";
import { KEEPER, type Placement, planProbe, type Reach } from "./spec.js";

const PROBE_MS = 120_000;

const LISTEN = `use Socket; $| = 1;
my $family = $ARGV[0] =~ /:/ ? PF_INET6 : PF_INET;
my $any = $family == PF_INET ? pack_sockaddr_in(8000, INADDR_ANY) : pack_sockaddr_in6(8000, Socket::IN6ADDR_ANY);
socket(L, $family, SOCK_STREAM, 0) && bind(L, $any) && listen(L, 16) or die $!;
print "listening"; close C while accept(C, L);`;

/** Takes an address, and how many seconds to keep trying. */
const DIAL = `use Socket;
my ($error, $to) = Socket::getaddrinfo($ARGV[0], 8000, { flags => Socket::AI_NUMERICHOST }); die $error if $error;
$SIG{ALRM} = sub { print "blocked"; exit }; alarm $ARGV[1];
while (1) { socket(my $s, $to->{family}, SOCK_STREAM, 0) or die $!; last if connect($s, $to->{addr}); sleep 1 }
alarm 0; print "reached";`;

/**
 * Gives a check that rejects unless a pod that is labelled as a sandbox is shown to be cut off. It probes once, and
 * reads the policies each time, since they may change in the hours that a batch takes.
 */
export function closureCheck(api: Api, placement: Placement): (watch: Watch) => Promise<void> {
  const { namespace } = api.cluster;
  const runId = newRunId();
  const path = `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies`;
  const labels = planProbe(runId, "closed", placement).metadata?.labels ?? {};
  let probed: Promise<string | undefined> | undefined;
  function runProbe(watch: Watch): Promise<string | undefined> {
    watch.emit({ type: "progress", step: "Checking that the cluster closes a pod's network" });
    const live = markLive(runId);
    const start = (reach: Reach): Promise<Pod> => Pod.start(api, planProbe(runId, reach, placement), watch);
    return probe(start, watch.signal).finally(() => live.release());
  }
  return async (watch) => {
    const { items } = await api.call<V1NetworkPolicyList>("GET", path, { signal: watch.signal });
    const gap = gapIn(items, labels) ?? (await (probed ??= runProbe(watch)));
    if (!gap) return;
    throw new RunError(
      "invalid",
      `A sandbox's network cannot be shown to be closed in the namespace ${namespace}: ${gap}. ` +
        "Mend that, or add --accept-open-network to run with a network that may be open.",
    );
  };
}

/** Why the network is not known to be closed, or nothing if it is. */
export async function probe(
  start: (reach: Reach) => Promise<Pod>,
  outer: AbortSignal,
): Promise<string | undefined> {
  const starting = [start("probe"), start("probe"), start("closed")] as const;
  const pods = (await Promise.allSettled(starting)).flatMap((each) =>
    each.status === "fulfilled" ? [each.value] : [],
  );
  const { signal, release } = deadline(PROBE_MS, outer);
  try {
    const [listener, control, closed] = await Promise.all(starting);
    const perl = (pod: Pod, script: string, ...args: string[]): ReturnType<Pod["open"]> =>
      pod.open({ container: KEEPER, argv: ["perl", "-e", script, listener.address, ...args] });
    async function reaches(pod: Pod, seconds: number): Promise<boolean> {
      const channel = await perl(pod, DIAL, String(seconds));
      const said = await text(addAbortSignal(signal, channel));
      if (said === "reached" || said === "blocked") return said === "reached";
      throw new RunError("error", `The probe of the cluster's network failed: ${channel.stderr().trim()}`);
    }

    await once(await perl(listener, LISTEN), "readable", { signal });
    // Silence means something only if the listener could be reached both before and after it.
    const unsure = "two pods that should reach each other do not, so the probe shows nothing";
    if (!(await reaches(control, 15))) return unsure;
    if (await reaches(closed, 4))
      return "the cluster does not enforce NetworkPolicy, for a closed pod reached another";
    return (await reaches(control, 4)) ? undefined : unsure;
  } catch (error) {
    for (const stop of [signal, ...pods.map(({ lost }) => lost)]) stop.throwIfAborted();
    throw error;
  } finally {
    release();
    await Promise.all(pods.map((pod) => pod.close()));
  }
}
