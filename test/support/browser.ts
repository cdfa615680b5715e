import { type Browser, chromium } from "playwright-core";
import { findProgram, install } from "../../scripts/engine/system.js";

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
  await install({ chromium: "chromium" });
  return chromium.launch({ executablePath: findProgram("chromium"), args: QUIET });
}
