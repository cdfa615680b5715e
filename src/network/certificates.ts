import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { readSettingsFile } from "./user-settings.js";

/** Where Debian and Red Hat keep the authorities that were added to a machine. */
const ADDED = ["usr/local/share/ca-certificates", "etc/pki/ca-trust/source/anchors"];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[\sA-Za-z\d+/=]+-----END CERTIFICATE-----/g;

/** The authorities that the user trusts beyond the public ones, as PEM. A private key in the same file stays behind. */
export async function extraAuthorities(files: readonly string[], root: string): Promise<string[]> {
  const added = await Promise.all(
    ADDED.map((folder) => join(root, folder)).map(async (folder) =>
      (await readdir(folder, { recursive: true }).catch(() => [])).map((name) => join(folder, name)),
    ),
  );
  const texts = await Promise.all([...new Set([...files, ...added.flat()])].map(readSettingsFile));
  const bare = (pem: string): string => pem.replace(/\s/g, "");
  const found = new Map(
    texts.flatMap((text) => text.match(CERTIFICATE) ?? []).map((pem) => [bare(pem), pem]),
  );
  if (found.size > 0) for (const pem of rootCertificates) found.delete(bare(pem));
  return [...found.values()];
}
