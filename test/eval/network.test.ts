import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { blocksOf } from "../support/messages-server.js";
import { evaluate, modelServer, taskList } from "./helpers.js";

async function site(text) {
  const server = createServer((_request, response) => response.end(text));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${(server.address() as any).port}`;
}

test("a setup reaches the registry, the agent and the check only if the task says so, and all an allowed host", async () => {
  const [registry, allowed] = await Promise.all([site("release"), site("allowed")]);
  const both = `curl -sf ${registry} || printf shut; printf ' '; curl -sf ${allowed}`;
  const setup = `curl -sf ${registry} >/tmp/installed`;
  const list = taskList([
    {
      id: "offline",
      setup,
      task: `cat /tmp/installed; echo; ${both}`,
      check: `cat /tmp/installed; echo; ${both}`,
    },
    { id: "bare", task: both },
    { id: "online", network: "packages", task: both },
  ]);
  const server = await modelServer();
  const env = { ...server.env, NPM_CONFIG_REGISTRY: `http://${registry}/` };
  const { records, file } = await evaluate(list, ["--allow-host", allowed], { env });
  expect(records.offline.summary).toMatch(/^release\nshut allowed/);
  expect(file("offline", "checkOutput")).toBe("release\nshut allowed");
  expect(records.bare.summary).toMatch(/^shut allowed/);
  expect(records.online.summary).toMatch(/^release allowed/);
  const told = server.requests
    .filter(({ messages }) => messages.length === 1)
    .map(({ system }) => blocksOf(system)[0].text);
  expect(told.filter((prompt) => prompt.includes("package registries"))).toHaveLength(1);
});

test("a system package is installed for a task that has no network", { timeout: 600_000 }, async () => {
  const registry = await site("release");
  const list = taskList([{ id: "a", check: `tree --version >/dev/null && ! curl -sf ${registry}` }]);
  const env = { NPM_CONFIG_REGISTRY: `http://${registry}/` };
  const { records } = await evaluate(list, ["--agent", "nop", "--system-package", "tree"], { env });
  expect(records.a.reason).toBe("The check passed.");
});
