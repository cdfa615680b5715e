import type { Settings } from "../config/settings.js";

type Given = Partial<Pick<Settings, "backend" | "acceptOpenNetwork">>;

/** Whether the user did without proof that a sandbox's network is closed. Nothing may then say that it is. */
export function mayBeOpen({ backend, acceptOpenNetwork }: Given): boolean {
  return backend === "kubernetes" && acceptOpenNetwork === true;
}

/** What events and reports call a sandbox's network. */
export function reportedNetwork(settings: Given & Pick<Settings, "network">): string {
  return mayBeOpen(settings) && settings.network !== "full" ? "possibly open" : settings.network;
}
