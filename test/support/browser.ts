import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { findProgram, install, lock } from "../../scripts/engine/system.js";

const INSTALL_WAIT_S = 280;

/** Without these Chromium calls home as it starts. */
const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
];

/** A headless Chromium that reaches only files and loopback. Call it in `beforeAll`, and close it. */
export async function launchBrowser(): Promise<Browser> {
  // Taken even if the program is there, since another test may be halfway through installing it.
  const release = await lock(join(tmpdir(), "sandbox-agent-chromium.lock"), "exclusive", INSTALL_WAIT_S);
  if (!release) throw new Error("Another test has been installing Chromium for too long.");
  await install({ chromium: "chromium" }).finally(release);
  return chromium.launch({ executablePath: findProgram("chromium"), args: QUIET });
}
