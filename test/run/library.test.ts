import { expect, onTestFinished, test, vi } from "vitest";
import { defineTool, run, type RunEvent, z } from "../../src/index.js";
import { collectGarbage } from "../support/garbage.js";
import { call, calls, say, toolResults } from "../support/messages-server.js";
import { bash, containersOf, scene } from "../support/run.js";

async function library(script, options = {}) {
  const { repo, server } = await scene(script);
  for (const [name, value] of Object.entries(server.env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const events: RunEvent[] = [];
  const result = await run({
    task: "Go",
    repo,
    network: "none",
    onEvent: (event) => events.push(event),
    ...options,
  });
  return { result, events, server };
}

const tool = (name, action) =>
  defineTool({ name, description: "A tool.", schema: z.object({ word: z.string() }), run: action });

test("a custom tool works in the sandbox, and its failure goes to the model", async () => {
  const tools = [
    tool("touch", async ({ word }, { sandbox }) => `exit ${(await sandbox.exec(["touch", word])).exitCode}`),
    tool("broken", () => Promise.reject(new Error("It broke."))),
  ];
  const { result, events, server } = await library(
    [calls(["touch", { word: "a b" }], ["broken", { word: "" }]), say("Done.")],
    { tools },
  );
  expect(toolResults(server.requests[1])).toEqual([
    { text: "exit 0", is_error: false },
    { text: "It broke.", is_error: true },
  ]);
  expect(result).toMatchObject({ status: "completed", changed_files: [{ path: "a b", change: "added" }] });
  expect(events.at(-1)).toEqual(result);
});

test("aborting gives an interrupted result, and removes the container", async () => {
  const stop = new AbortController();
  const tools = [tool("stop", async () => (stop.abort(), "Stopped."))];
  const { result } = await library([call("stop", { word: "" })], { tools, signal: stop.signal });
  expect([result.status, await containersOf(result.run_id as string)]).toEqual(["interrupted", []]);
});

test("`ask` answers for the user", async () => {
  const questions: string[] = [];
  const { result } = await library([bash("rm -rf *"), say("Done.")], {
    ask: async (question) => questions.push(question) > 0,
  });
  expect(questions).toEqual([expect.stringContaining("rm -rf *")]);
  expect(result.changed_files).toEqual([{ path: "a.txt", change: "deleted" }]);
});

test("a listener that throws ends the run as an error", async () => {
  const { result } = await library([say("Done.")], { onEvent: () => JSON.parse("{") });
  expect(result).toMatchObject({ status: "error", summary: expect.stringContaining("onEvent failed") });
});

test.each([
  [{ maxTurn: 3 }, /maxTurns/],
  [{ timeout: "soon" }, /timeout must be/],
  [{ task: " " }, /no task/],
  [{ tools: [tool("bash", async () => "")] }, /Two tools/],
])("bad options are an invalid result: %#", async (options, summary) => {
  const { result, events } = await library([], options);
  expect(result).toMatchObject({
    status: "invalid",
    exit_code: 2,
    run_id: null,
    summary: expect.stringMatching(summary),
  });
  expect(events).toEqual([result]);
});

test("no request holds more images than the API takes, however many the tools return", async () => {
  const tools = [
    tool("look", async () => ({
      text: "A dot.",
      image: { media_type: "image/png", base64: "iVBORw0KGgo=" },
    })),
  ];
  const looks = (count) =>
    calls(...Array.from({ length: count }, (): [string, unknown] => ["look", { word: "" }]));
  const { result, server } = await library([looks(60), looks(60), say("The gist."), looks(1), say("Done.")], {
    tools,
  });
  expect(result.summary).toBe("Done.");
  const images = server.requests.map((request) => JSON.stringify(request).split('"type":"image"').length - 1);
  expect(images).toEqual([0, 60, 0, 0, 1]);
});

test("only `true` from `ask` approves, so a typed answer that is passed straight back does not", async () => {
  const { result } = await library([bash("rm -rf *"), say("Done.")], { ask: async () => "no" });
  expect(result).toMatchObject({ status: "completed", changed_files: [] });
});

test.each(["none", "packages"])("a run with the network %s is let go of once it ends", async (network) => {
  const { signal } = new AbortController();
  // Whatever holds on to a part of the run holds its listener too.
  async function listenerOfOneRun() {
    const onEvent = () => {};
    const script = [
      bash("echo 2 >>a.txt"),
      call("bash", { command: "sleep 99", background: true }),
      say("Done."),
    ];
    expect((await library(script, { network, signal, onEvent })).result.status).toBe("completed");
    return new WeakRef(onEvent);
  }
  const listener = await listenerOfOneRun();
  const isHeld = () => (collectGarbage(), listener.deref() !== undefined);
  await expect.poll(isHeld, { timeout: 30_000 }).toBe(false);
  expect(signal.aborted).toBe(false);
});
