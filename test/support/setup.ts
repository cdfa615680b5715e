import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll } from "vitest";

// No test may see the developer's credentials, settings or runs, or reach a real model service.
for (const name of Object.keys(process.env)) {
  if (/^(ANTHROPIC_|OPENAI_|SANDBOX_AGENT_(?!TEST_|BASE_IMAGE))/.test(name)) delete process.env[name];
}
const home = mkdtempSync(join(tmpdir(), "sa-home-"));
process.env.SANDBOX_AGENT_HOME = join(home, "state");
process.env.XDG_CONFIG_HOME = join(home, "config");
process.env.ANTHROPIC_BASE_URL = "http://127.0.0.1:0";
process.env.OPENAI_BASE_URL = "http://127.0.0.1:0";
afterAll(() => rmSync(home, { recursive: true, force: true }));

fc.configureGlobal({ seed: Number(process.env.SANDBOX_AGENT_TEST_SEED ?? 1) });
