import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder } from "../support/folders.js";
import { call, say, toolResults } from "../support/messages-server.js";
import { bash, scene } from "../support/run.js";
import { inTerminal } from "../support/terminal.js";
import { companyProxy } from "./servers.js";

const OFFER = "Keep the published ports up? [y/N]";

async function offered() {
  const command = `node -e 'http.createServer((_, r) => r.end("still here")).listen(5173, "localhost", () => console.log("up"))'`;
  const { repo, env } = await scene([call("bash", { command, background: true }), say("It is running.")]);
  const terminal = inTerminal(["run", "Serve it", "--publish", "0:5173"], repo, env);
  await terminal.sees("It is running.");
  await terminal.sees(OFFER);
  const [url] = /http:\/\/127\.0\.0\.1:\d+/.exec(terminal.text());
  return { terminal, url };
}

test("a published port that is kept up is shown again, and serves until Enter", async () => {
  const { terminal, url } = await offered();
  terminal.type("y\r");
  await terminal.sees("press Enter to stop");
  expect(terminal.text().split(OFFER).at(-1)).toContain(url);
  await expect.poll(async () => (await fetch(url)).text(), { timeout: 30_000 }).toBe("still here");
  terminal.type("\r");
  expect(await terminal.exit).toBe(0);
});

test("declining to keep a port up ends the run", async () => {
  const { terminal } = await offered();
  terminal.type("\r");
  expect(await terminal.exit).toBe(0);
  expect(terminal.text()).not.toContain("press Enter");
});

/** A run behind a proxy of the test's own, on a host that can look no name up. */
async function behindProxy(script) {
  const proxy = await companyProxy("me:pw");
  const preload = folder({
    "no-dns.cjs": `require("node:dns/promises").lookup = () => Promise.reject(new Error("no DNS"));`,
  });
  const { repo, env, server } = await scene(script);
  const terminal = inTerminal(["run", "Go", "--network", "packages"], repo, {
    ...env,
    NODE_OPTIONS: `--require ${join(preload, "no-dns.cjs")}`,
    http_proxy: `http://me:pw@127.0.0.1:${proxy.port}`,
    no_proxy: "127.0.0.1",
  });
  return { terminal, repo, server, asked: proxy.asked };
}

test("an unlisted host is asked about once, and reached only after a yes", async () => {
  const tries = "for host in yes no yes no; do curl -s http://$host.test/; echo; done";
  const { terminal, server, asked } = await behindProxy([bash(tries), say("Done.")]);
  for (const word of ["yes", "no"]) {
    await terminal.sees(`wants to reach ${word}.test`);
    await terminal.sees("[y/N]");
    terminal.type(`${word}\r`);
  }
  expect(await terminal.exit).toBe(0);
  expect(asked).toEqual(["GET http://yes.test/", "GET http://yes.test/"]);
  expect(toolResults(server.requests[1])[0].text).toMatch(/^from the proxy\n.*--allow-host no\.test/);
  expect(terminal.text()).toContain("! The connection to no.test was refused");
});

test("a question about a host that nobody answers does not keep a finished run alive", async () => {
  const { terminal, repo, asked } = await behindProxy([
    call("bash", { command: "echo asking; curl -s http://late.test/", background: true }),
    bash("until [ -e go ]; do sleep 0.1; done"),
    say("Done."),
  ]);
  await terminal.sees("[y/N]");
  writeFileSync(join(repo, "go"), "");
  await terminal.sees("Done.");
  expect([await terminal.exit, asked]).toEqual([0, []]);
});
