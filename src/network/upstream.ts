import { getProxyForUrl } from "proxy-from-env";
import { looksPrivate } from "./addresses.js";
import { authorityOf, type Target } from "./policy.js";
import type { UserSettings } from "./user-settings.js";

function hasProxyVariable(): boolean {
  return Object.entries(process.env).some(([name, value]) => value && /^(https?|all)_proxy$/i.test(name));
}

export function hasUpstream({ npmProxy }: UserSettings): boolean {
  return hasProxyVariable() || npmProxy !== undefined;
}

/** The proxy that the user's own tools would use for this target: that of the variables, or else npm's. */
export function upstreamFor({ npmProxy }: UserSettings, target: Target, secure: boolean): string | undefined {
  if (!hasProxyVariable()) return looksPrivate(target.host) ? undefined : npmProxy;
  const found = getProxyForUrl(`${secure ? "https" : "http"}://${authorityOf(target)}`);
  // For a proxy written without a scheme, the library assumes the target's. Other tools assume http.
  const written = Object.values(process.env).includes(found);
  return (written ? found : found.replace(/^https:/, "http:")) || undefined;
}
