import type { Socket } from "node:net";
import { finished } from "node:stream/promises";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { Disrupted } from "../../../src/backend/disrupted.js";
import { findCluster } from "../../../src/kubernetes/config.js";
import { sh } from "../../../src/sandbox/quote.js";
import { SCRATCH } from "../../../src/sandbox/sandbox.js";
import { countProcesses, eventually } from "../../conformance/processes.js";
import { backendWith, expectNoPod, images, kubectl, ownNamespace, podSpec, watching } from "./cluster.js";

afterAll(() => expectNoPod());

async function started(options = {}, spec = {}, watch = watching()) {
  const sandbox = await (await backendWith(options)).start(podSpec(spec), watch);
  onTestFinished(() => sandbox.close());
  return sandbox;
}

/** Starts a long command, and gives what it is rejected with. */
async function busy(sandbox) {
  const outcome = sandbox.exec(["sleep", "931"], { timeoutMs: Infinity }).catch((error) => error);
  await eventually(() => countProcesses(sandbox, "sleep 931")).toBe(1);
  return { outcome };
}

const failure = (message: RegExp) => ({ status: "error", message: expect.stringMatching(message) });

test("an unschedulable pod is waited for, then given up with the scheduler's reason", async () => {
  const watch = watching();
  const options = { settings: { nodeSelector: ["sandbox-agent-test=absent"] }, patience: { room: 1000 } };
  await expect(started(options, {}, watch)).rejects.toMatchObject(
    failure(/unschedulable: .*node affinity\/selector.*--node-selector/),
  );
  expect(watch.events).toMatchObject([
    { type: "progress", detail: expect.stringContaining("unschedulable") },
  ]);
});

test("a run that is stopped while its pod waits leaves none", async () => {
  const stop = new AbortController();
  const watch = { events: [], signal: stop.signal, emit: () => stop.abort(new Error("Stopped.")) };
  await expect(started({}, { memoryBytes: 2 ** 50 }, watch)).rejects.toThrow("Stopped.");
  await expectNoPod();
});

test("a failed pull names the image, and says how to push one", async () => {
  const image = images.busybox.replace(/:\w+$/, ":absent");
  await expect(started({ patience: { pull: 1000 } }, { image })).rejects.toMatchObject(
    failure(/cannot pull \S+:absent: .*--pull-secret.*image build --tag NAME --push/s),
  );
});

test("an image's name that is not one, and a runtime class that is not there, are refused at once", async () => {
  await expect(started({}, { image: "NOT/A/Name" })).rejects.toMatchObject(
    failure(/did not start from NOT\/A\/Name/),
  );
  await expect(started({}, { runtime: "absent" })).rejects.toMatchObject(
    failure(/RuntimeClass "absent" not found/),
  );
});

test("a full quota is named when the wait is over, and a pod starts if room is made before that", async () => {
  const { namespace, there } = await ownNamespace();
  await there("create", "quota", "none", "--hard=pods=0");
  await there("wait", "--for=jsonpath={.status.hard.pods}=0", "--timeout=2m", "quota/none");
  const cluster = findCluster({ namespace });
  await expect(started({ cluster, patience: { room: 1000 } })).rejects.toMatchObject(
    failure(/over quota.*exceeded quota: none.*--concurrency/),
  );

  const watch = watching();
  const starting = started({ cluster }, {}, watch);
  await eventually(() => watch.events).toMatchObject([{ detail: expect.stringContaining("over quota") }]);
  await there("delete", "quota", "none");
  expect((await (await starting).exec(["true"])).exitCode).toBe(0);
});

test("a user without the Role is told which to bind", async () => {
  const { namespace, there } = await ownNamespace();
  await there("delete", "role", "sandbox-agent");
  await expect(started({ cluster: findCluster({ namespace }) })).rejects.toThrow(
    /cannot create.*deploy\/role.yaml/,
  );
});

test("an eviction ends a running command with its cause", async () => {
  const sandbox = await started();
  const { outcome } = await busy(sandbox);
  const path = `/api/v1/namespaces/${findCluster({}).namespace}/pods/${sandbox.id}/eviction`;
  const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: sandbox.id } };
  await kubectl(["create", "--raw", path, "--filename=-"], JSON.stringify(eviction));
  expect(await outcome).toMatchObject(failure(/was evicted: Eviction API/));
  expect(sandbox.lost.reason).toBeInstanceOf(Disrupted);
});

test("a container that runs out of memory is lost with that cause, and not taken up again empty", async () => {
  const sandbox = await started({}, { memoryBytes: 32 * 2 ** 20 });
  // Files in memory are not freed by a kill, so the kernel goes on until it comes to the first process.
  const fill = `echo 1000 >/proc/1/oom_score_adj; line=$(printf %4096s)
for i in $(seq 40); do (sleep 1; while :; do echo "$line"; done >${SCRATCH}/$i) & done; wait; sleep 60`;
  await expect(sandbox.exec(sh(fill))).rejects.toMatchObject(failure(/ran out of memory. Raise --memory/));
  expect(sandbox.lost.reason).toBeInstanceOf(Disrupted);
});

test("dropped connections are replaced while nothing runs, and are an error under a command", async () => {
  const real = findCluster({});
  const sockets: Socket[] = [];
  async function applyToHTTPSOptions(options) {
    await real.config.applyToHTTPSOptions(options);
    const connect = options.agent.createConnection.bind(options.agent);
    options.agent.createConnection = (...args) => sockets[sockets.push(connect(...args)) - 1];
  }
  const dropAll = () =>
    Promise.all(sockets.splice(0).map((socket) => finished(socket.destroy()).catch(() => {})));
  const sandbox = await started({ cluster: { ...real, config: { applyToHTTPSOptions } } });
  await sandbox.exec(sh("echo kept >file"));

  await dropAll();
  await eventually(() => sockets.length).toBeGreaterThan(1);
  expect(String((await sandbox.exec(["cat", "file"])).output)).toBe("kept\n");

  const { outcome } = await busy(sandbox);
  await dropAll();
  expect(await outcome).toMatchObject(failure(/exec connection .* was dropped/));
  expect(sandbox.lost.reason).toBeInstanceOf(Disrupted);
});
