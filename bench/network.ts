// What the default network costs: time to the first model call, and the tunnel's throughput.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { builtCli } from "../test/support/cli.js";
import { call, type Script, say, startMessagesServer, toolResults } from "../test/support/messages-server.js";
import { median, type Row, within } from "./report.js";

const ROUNDS = 7;
const MEGABYTES = 150;

export async function measure(): Promise<Row[]> {
  const repo = mkdtempSync(join(tmpdir(), "sa-bench-network-"));
  try {
    return [await startUp(repo), ...(await throughput(repo))];
  } finally {
    rmSync(repo, { recursive: true, force: true });
  }
}

async function run(repo: string, script: Script, flags: string[]): Promise<void> {
  const server = await startMessagesServer(script);
  try {
    const args = [builtCli(), "run", "Measure", "--repo", repo, ...flags];
    const child = spawn(process.execPath, args, { env: { ...process.env, ...server.env }, stdio: "ignore" });
    const [code] = await once(child, "exit");
    if (code !== 0) throw new Error(`A run with ${flags.join(" ")} exited with ${code}.`);
  } finally {
    await server.close();
  }
}

async function startUp(repo: string): Promise<Row> {
  const times = { none: [] as number[], packages: [] as number[] };
  builtCli();
  for (let round = 0; round < ROUNDS; round++) {
    for (const [network, taken] of Object.entries(times)) {
      const began = performance.now();
      const answer = (): ReturnType<typeof say> => {
        taken.push(performance.now() - began);
        return say("Done.");
      };
      await run(repo, [answer], ["--network", network]);
    }
  }
  return within(
    "First model call, network packages against none",
    median(times.packages),
    median(times.none),
    1.2,
  );
}

/** curl in the sandbox, through the proxy's CONNECT as for any https:// download, to a server on the host. */
async function throughput(repo: string): Promise<Row[]> {
  const megabyte = Buffer.alloc(1e6);
  const server = createServer((socket) => {
    socket.on("error", () => {});
    socket.once("data", () => {
      socket.write(`HTTP/1.1 200 OK\r\nContent-Length: ${MEGABYTES * 1e6}\r\n\r\n`);
      Readable.from(Array.from({ length: MEGABYTES }, () => megabyte)).pipe(socket);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const at = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const download = `curl -sS --noproxy '' --proxytunnel -o /dev/null -w '%{size_download} %{speed_download}\\n' ${at}`;
  let said = "";
  try {
    const script: Script = (request, index) => {
      if (index === 0) return call("bash", { command: `for n in 1 2 3; do ${download}; done` });
      said = toolResults(request)[0]?.text ?? "";
      return say("Done.");
    };
    await run(repo, script, ["--allow-host", at]);
  } finally {
    server.close();
  }
  const speeds = [...said.matchAll(new RegExp(`^${MEGABYTES * 1e6} (\\d+)`, "gm"))].map(
    ([, speed]) => Number(speed) / 1e6,
  );
  if (speeds.length !== 3) throw new Error(`The downloads failed: ${said}`);
  return [
    { work: "Download through the tunnel", measured: median(speeds), unit: "MB/s", target: { atLeast: 40 } },
  ];
}
