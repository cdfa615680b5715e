// How the sandbox's tools are told of the proxy, the user's mirrors and the user's certificate authorities.
import { rootCertificates } from "node:tls";
import { RunError } from "../agent/errors.js";
import { PROXY_PORT } from "../config/network.js";
import { quote } from "../sandbox/quote.js";
import { type Sandbox, SCRATCH } from "../sandbox/sandbox.js";
import type { Mirrors } from "./user-settings.js";

const EXTRA_CA = `${SCRATCH}/extra-ca.pem`;
const ALL_CA = `${SCRATCH}/ca.pem`;
const APT_CONFIG = `${SCRATCH}/apt.conf`;
const NPM_CONFIG = `${SCRATCH}/npmrc`;
const IMAGE_BUNDLES = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem";

type Variables = Record<string, string>;

function all(names: string, value: string | undefined): Variables {
  return value ? Object.fromEntries(names.split(" ").map((name) => [name, value])) : {};
}

export const PROXY_VARIABLES: Variables = {
  ...all(
    "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy YARN_HTTP_PROXY YARN_HTTPS_PROXY",
    `http://127.0.0.1:${PROXY_PORT}`,
  ),
  // The sandbox's own servers are reached directly.
  ...all("NO_PROXY no_proxy", "localhost,.localhost,127.0.0.1,0.0.0.0,::1"),
  // Without it Node's own fetch, and so corepack, ignores the proxy.
  NODE_USE_ENV_PROXY: "1",
};

export function mirrorVariables({ npm, npmScopes, pip, pipExtra, go }: Mirrors): Variables {
  const insecure = [pip ?? "", ...pipExtra].filter((url) => url.startsWith("http:"));
  return {
    // Upper case, so that a lower-case one from --env comes later and wins.
    ...all("NPM_CONFIG_REGISTRY YARN_REGISTRY YARN_NPM_REGISTRY_SERVER", npm),
    ...all("COREPACK_NPM_REGISTRY", npm?.replace(/\/$/, "")),
    ...(Object.keys(npmScopes).length > 0 && { NPM_CONFIG_GLOBALCONFIG: NPM_CONFIG }),
    ...all("PIP_INDEX_URL UV_DEFAULT_INDEX", pip),
    ...all("PIP_EXTRA_INDEX_URL UV_EXTRA_INDEX_URL", pipExtra.join(" ")),
    ...all("PIP_TRUSTED_HOST", insecure.map((url) => new URL(url).host).join(" ")),
    ...all("GOPROXY", go.join(",")),
  };
}

export function authorityVariables(extraCa: readonly string[]): Variables {
  if (extraCa.length === 0) return {};
  return {
    NODE_EXTRA_CA_CERTS: EXTRA_CA,
    APT_CONFIG,
    ...all(
      "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO CARGO_HTTP_CAINFO",
      ALL_CA,
    ),
  };
}

/** Writes the files that those variables name. */
export async function provision(
  sandbox: Sandbox,
  { npmScopes, cargo }: Mirrors,
  extraCa: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const print = (lines: readonly string[]): string => `printf '%s\\n' ${lines.map(quote).join(" ")}`;
  const scopes = Object.entries(npmScopes).map(([key, url]) => `${key}=${url}`);
  const steps: string[] = [];
  if (extraCa.length > 0) {
    steps.push(
      `${print(extraCa)} >${EXTRA_CA}`,
      `${print([`Acquire::https::CAInfo "${ALL_CA}";`])} >${APT_CONFIG}`,
      `for bundle in ${IMAGE_BUNDLES} ""; do [ -s "$bundle" ] && break; done`,
      `{ if [ "$bundle" ]; then cat "$bundle"; else ${print(rootCertificates)}; fi; echo; cat ${EXTRA_CA}; } >${ALL_CA}`,
    );
  }
  if (scopes.length > 0) steps.push(`${print(scopes)} >${NPM_CONFIG}`);
  if (cargo) {
    // No variable can set a mirror for cargo. The image's own file wins, and its folder may not be ours to write.
    const config = [
      "[source.crates-io]",
      'replace-with = "mirror"',
      "[source.mirror]",
      `registry = "${cargo}"`,
    ];
    steps.push(
      "home=${CARGO_HOME:-$HOME/.cargo}",
      `[ -e "$home/config.toml" ] || { mkdir -p "$home" && ${print(config)} >"$home/config.toml"; } || :`,
    );
  }
  if (steps.length === 0) return;
  const stdin = ["set -e", "umask 022", ...steps, ""].join("\n");
  // Through a file, since a shell reads a pipe one byte at a time.
  const script = `${SCRATCH}/network.sh`;
  const argv = ["sh", "-c", `cat >${script} && sh ${script} && rm ${script}`];
  const { exitCode, output } = await sandbox.exec(argv, { stdin, cwd: "/", signal });
  if (exitCode === 0) return;
  const said = output.toString().trim().slice(-300);
  throw new RunError("error", `Cannot give the sandbox your package settings: ${said}. Try --network none.`);
}
