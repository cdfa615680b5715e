import { readFileSync } from "node:fs";
import { packagePath } from "../package.js";

/** Starts the relay in its image. It speaks over stdio alone, and ends when its stdin does. */
export const RELAY_COMMAND = ["perl", "/relay.pl"] as const;

export function relayFile(name: "Dockerfile" | "relay.pl"): string {
  return readFileSync(packagePath("images", "relay", name), "utf8");
}

/** The Debian that the relay's image is built on. */
export function relayBase(base = process.env.SANDBOX_AGENT_BASE_IMAGE): string {
  return base || (/^ARG BASE=(\S+)/m.exec(relayFile("Dockerfile"))?.[1] ?? "");
}
