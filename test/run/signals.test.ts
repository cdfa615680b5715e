import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { folder } from "../support/folders.js";
import { bash, scene } from "../support/run.js";

/** A plug-in that outstays its stdin, so that the clean-up takes at least 2 s. */
const LINGERS = `setInterval(() => {}, 1000);
process.stdin.once("data", (line) => {
  const { id, params: { protocolVersion } } = JSON.parse(line);
  const result = { protocolVersion, capabilities: {}, serverInfo: { name: "slow", version: "1" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});`;

test("a SIGTERM after a SIGINT, as CI runners send, lets the clean-up finish and report the work", async () => {
  const mcpServers = { slow: { command: "node", args: ["-e", LINGERS] } };
  const config = join(folder({ "mcp.json": JSON.stringify({ mcpServers }) }), "mcp.json");
  const { start } = await scene([bash("touch made; echo ready; sleep 600")]);
  const run = start(["run", "Go", "--json", "--mcp-config", config]);
  await run.until(({ stdout }) => stdout.includes('"tool_output"'));
  run.child.kill("SIGINT");
  await run.until(({ stderr }) => stderr.includes("Stopping"));
  await sleep(500);
  run.child.kill("SIGTERM");
  expect((await run.done).events.at(-1)).toMatchObject({ exit_code: 130, changed_files: [{ path: "made" }] });
});
