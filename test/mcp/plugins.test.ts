import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { createToolbox } from "../../src/agent/toolbox.js";
import { startPlugins } from "../../src/mcp/plugins.js";
import { folder } from "../support/folders.js";
import { testSandbox, toolsOn } from "../support/sandbox.js";
import { picture } from "../tools/pictures.js";

const dir = folder({ "sub/file": "" });
let sandbox;
let builtins;
beforeAll(async () => {
  copyFileSync(join(import.meta.dirname, "awkward-server.mjs"), join(dir, "awkward.mjs"));
  sandbox = await testSandbox(dir, { env: { GIVEN: "a  b*" } });
  builtins = await toolsOn(sandbox);
});
afterAll(() => sandbox?.close());

const awkward = (...args) => ({ command: "node", args: ["/workspace/awkward.mjs", ...args] });
const running = async () => (await builtins.bash("pgrep -cf 'awkward[.]mjs|sleep 777[1]'; true")).text;
const failure = (text) => ({ isError: true, text: expect.stringMatching(text) });

async function start(mcpServers, { commandTimeout = 60, signal = sandbox.lost } = {}) {
  const warnings: string[] = [];
  const emit = (event) => {
    if (event.level === "warning") warnings.push(event.text);
  };
  const settings = { mcpServers, commandTimeout };
  const plugins = await startPlugins({ settings, sandbox, shell: builtins.shell, signal, emit });
  onTestFinished(() => plugins.close());
  const call = (name, input = {}, { seconds = 60, signal = sandbox.lost } = {}) =>
    createToolbox(plugins.tools, { commandTimeout: seconds } as any).dispatch(
      { type: "tool_call", id: "1", name: `mcp__s__${name}`, input },
      { signal, onOutput() {} },
    );
  return { plugins, names: plugins.tools.map(({ name }) => name), warnings, call };
}

test("a server gets the shell's PATH, its own folder and variables, and its arguments unchanged", async () => {
  await builtins.bash(
    "mkdir -p /tmp/bin; ln -sf $(command -v node) /tmp/bin/only-here; export PATH=/tmp/bin:$PATH",
  );
  const piece = fc.oneof(
    fc.string({ unit: "grapheme" }),
    fc.constantFrom("'", '"', "\n", "\\", "$HOME", "`id`", "$(id)", "*", "ぁ"),
  );
  const words = fc
    .sample(
      fc.array(piece).map((all) => all.join("")),
      100,
    )
    .filter((word) => !word.includes("${"));
  const references = ["${GIVEN}", "<${env:GIVEN}>", "${ABSENT:-it's *}", "${ABSENT:-}", "${workspaceFolder}"];
  const env = { ONE: "two\nlines", TWO: "${GIVEN}!" };
  const { call } = await start({
    s: { ...awkward("", ...words, ...references), command: "only-here", cwd: "sub", env },
  });
  expect(JSON.parse((await call("where")).text)).toMatchObject({
    args: [...words, "a  b*", "<a  b*>", "it's *", "", "/workspace"],
    cwd: "/workspace/sub",
    env: { ONE: "two\nlines", TWO: "a  b*!" },
  });
});

test("servers that fail to start are warnings that give the cause, and the others work", async () => {
  process.env.ONLY_ON_THE_HOST = "1";
  const { warnings, call } = await start({
    absent: { command: "no-such-program" },
    lost: { ...awkward(), cwd: "nowhere" },
    unset: awkward("${ONLY_ON_THE_HOST}"),
    crash: awkward("crash"),
    flood: awkward("flood"),
    endless: awkward("endless"),
    off: { disabled: true },
    s: awkward(),
  });
  expect(warnings.sort()).toEqual(
    [
      /"absent" is left out: it exited[^]*no-such-program: not found/,
      /"crash" is left out: it exited[^]*out of cheese/,
      /"endless" is left out.*over 100 pages/,
      /"flood" is left out: it sent over/,
      /"lost" is left out[^]*nowhere/,
      /"unset" is left out[^]*ONLY_ON_THE_HOST: is not set in the sandbox/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect((await call("count")).text).toBe("1");
  expect(await running()).toBe("1");
});

test("a server that hangs at the start is killed, at its deadline or when the run is stopped", async () => {
  const { warnings } = await start({ s: awkward("stuck") }, { commandTimeout: 1 });
  expect(warnings).toEqual(['The MCP server "s" is left out: it did not answer in 1 s, and was stopped.']);
  const stop = new AbortController();
  const started = start({ s: awkward("stuck") }, { signal: stop.signal });
  await expect.poll(running, { timeout: 60_000 }).toBe("1");
  stop.abort(new Error("Enough."));
  await expect(started).rejects.toThrow("Enough.");
  await expect.poll(running, { timeout: 60_000 }).toBe("0");
});

test.each([
  ["crash", 60, /exited[^]*out of cheese/],
  ["stuck", 0.2, /did not answer in 0.2 s, and was stopped/],
  ["lines", 60, /sent over/],
  ["bytes", 60, /sent over/],
  ["notifications", 60, /sent over/],
])("a call that ends in %s is an error, and the next call has a new server", async (tool, seconds, cause) => {
  const { call } = await start({ s: awkward() });
  await call("count");
  expect(await call(tool, {}, { seconds })).toMatchObject(failure(cause));
  expect((await call("count")).text).toBe("1");
  await expect.poll(running, { timeout: 60_000 }).toBe("1");
});

test("a call that is slow, refused or interrupted leaves the server as it was", async () => {
  const { call } = await start({ s: awkward() });
  await call("count");
  expect(await call("slow", {}, { seconds: 0.2 })).toMatchObject(failure(/"s" did not answer in 0.2 s\.$/));
  expect(await call("refuse")).toMatchObject(failure(/gave an error: .*No such order\.$/));
  expect(await call("reply", { content: "not a list" })).toMatchObject(failure("gave an error"));
  await expect(call("slow", {}, { signal: AbortSignal.timeout(50) })).rejects.toThrow("timeout");
  expect((await call("count")).text).toBe("2");
});

test("a server that keeps crashing is switched off", async () => {
  const { call } = await start({ s: awkward() });
  for (let n = 0; n < 4; n++) expect(await call("crash")).toMatchObject(failure("exited"));
  expect(await call("count")).toMatchObject(failure("switched off"));
});

test("every kind of content becomes text, with the first image", async () => {
  const { call } = await start({ s: awkward() });
  const image = (bytes) => ({ type: "image", mimeType: "image/gif", data: bytes.toString("base64") });
  const png = picture(3, 2).png();
  const content = [
    { type: "text", text: "one" },
    { type: "resource", resource: { uri: "file:///a", text: "two" } },
    { type: "resource_link", uri: "file:///b", name: "b" },
    { type: "audio", mimeType: "audio/wav", data: "AAAA" },
    image(png),
    image(png),
  ];
  expect(await call("reply", { content, isError: true })).toMatchObject({
    text: "one\ntwo\n[A link to file:///b]\n[Binary content is not shown]\n[An image of 3×2 pixels]\n[A further image is not shown]",
    image: { media_type: "image/png" },
    isError: true,
  });
  expect(await call("reply", { content: [image(png.subarray(0, 40))] })).toEqual({
    text: expect.stringMatching("damaged"),
    isError: false,
  });
  expect((await call("reply", { content: [], structuredContent: { a: 1 } })).text).toBe('{"a":1}');
});

test("a tool whose schema a model would refuse is left out, and the rest get distinct names", async () => {
  const { names, warnings, plugins } = await start({ s: awkward("odd") });
  expect(names).toEqual(["mcp__s__a_b", expect.stringMatching(/^mcp__s__a_b_\w{8}$/), "mcp__s__either"]);
  expect(warnings).toEqual([expect.stringMatching(/left out: bad \(its schema is not JSON Schema/)]);
  expect(plugins.tools.some(({ readOnly }) => readOnly)).toBe(false);
});

test("tools come from every page, up to the limit, or as the config chooses", async () => {
  const { names, warnings } = await start({
    few: { ...awkward("many"), tools: ["t119", "typo"] },
    all: awkward("many"),
  });
  expect([names.length, names[0], names.at(-1)]).toEqual([100, "mcp__few__t119", "mcp__all__t98"]);
  expect(warnings).toEqual([
    expect.stringMatching("no tool named typo"),
    expect.stringMatching("limit of 100.* and 16 more"),
  ]);
});

test("closing lets a server save its work, then ends all that it started", async () => {
  const { plugins, call } = await start({ s: awkward("save") });
  await call("child");
  expect(await running()).toBe("2");
  await plugins.close();
  expect(existsSync(join(dir, "saved"))).toBe(true);
  await expect.poll(running, { timeout: 60_000 }).toBe("0");
});
