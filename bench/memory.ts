// The built command's peak memory while a command in its sandbox prints 1 GB.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cli } from "../test/support/cli.js";
import { IMAGES } from "../test/support/engine.js";
import { call, say, startMessagesServer, toolResults } from "../test/support/messages-server.js";
import type { Row } from "./report.js";

const BYTES = 2 ** 30;

/** In kilobytes. On Linux, maxRSS would include the peak of the process that started the command. */
const RECORD_PEAK = `const fs = require("node:fs");
process.on("exit", () => {
  const own = process.platform === "linux" && /VmHWM:\\s*(\\d+)/.exec(fs.readFileSync("/proc/self/status", "utf8"));
  fs.writeFileSync(__dirname + "/peak", own ? own[1] : String(process.resourceUsage().maxRSS));
});`;

export async function measure(): Promise<Row[]> {
  const baseline = await peakMegabytes("true", 0);
  const row = (work: string, measured: number): Row => ({
    work,
    measured,
    baseline,
    unit: "MB",
    target: { atMost: 200 },
  });
  return [
    row(
      "Peak memory, 1 GB of lines (baseline: no output)",
      await peakMegabytes(`yes | head -c ${BYTES}`, BYTES),
    ),
    row(
      "Peak memory, 1 GB on one line",
      await peakMegabytes(`yes 中文 | tr -d '\\n' | head -c ${BYTES}`, BYTES / 3),
    ),
  ];
}

async function peakMegabytes(command: string, characters: number): Promise<number> {
  const dir = mkdtempSync(join(tmpdir(), "sa-bench-"));
  const [repo, hook, peak] = [mkdtempSync(join(dir, "repo-")), join(dir, "hook.cjs"), join(dir, "peak")];
  writeFileSync(hook, RECORD_PEAK);
  const server = await startMessagesServer([call("bash", { command, timeout_s: 600 }), say("Done.")]);
  try {
    const env = { ...server.env, NODE_OPTIONS: `--require ${JSON.stringify(hook)}` };
    const flags = ["--repo", repo, "--image", IMAGES.debian, "--network", "none"];
    const { code, stderr } = await cli(["run", "Print a lot", ...flags], { env });
    const text = toolResults(server.requests[1])[0]?.text ?? "";
    const seen = text.length + Number(/(\d+) characters left out/.exec(text)?.[1] ?? 0);
    if (code !== 0 || seen < characters)
      throw new Error(`The run did not read it all:\n${stderr.slice(-2000)}`);
    return (Number(readFileSync(peak, "utf8")) * 1024) / 1e6;
  } finally {
    await server.close();
    rmSync(dir, { recursive: true, force: true });
  }
}
