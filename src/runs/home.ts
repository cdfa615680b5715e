import { createHash } from "node:crypto";
import { hostname } from "node:os";
import { resolve } from "node:path";
import envPaths from "env-paths";

/** The folder that holds all state: `SANDBOX_AGENT_HOME`, or the platform's state folder. */
export function stateHome(): string {
  // env-paths calls the XDG state folder "log", and on other platforms means a real log folder by it.
  const paths = envPaths("sandbox-agent", { suffix: "" });
  return resolve(process.env.SANDBOX_AGENT_HOME || (process.platform === "linux" ? paths.log : paths.data));
}

/** Tells this machine's state folder from every other one whose containers share an engine with it. */
export function homeId(): string {
  return createHash("sha256").update(`${hostname()}\0${stateHome()}`).digest("hex").slice(0, 16);
}
