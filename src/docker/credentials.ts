import { execFile } from "node:child_process";
import * as z from "zod";
import { RunError } from "../agent/errors.js";
import { type Machine, readSettings, type Settings } from "./settings.js";

export type Credentials = { serveraddress: string } & (
  | { username: string; password: string }
  | { identitytoken: string }
);

const HUB = "docker.io";
/** The name under which `docker login` files Docker Hub. */
const HUB_KEY = "https://index.docker.io/v1/";
const HELPER_TIMEOUT_MS = 60_000;

const helperReplySchema = z.object({ Username: z.string(), Secret: z.string() });

/** The registry that an image's name points to. */
export function registryOf(image: string): string {
  const [first = "", ...rest] = image.split("/");
  return rest.length > 0 && (/[.:]/.test(first) || first === "localhost") ? hostOf(first) : HUB;
}

/** What `docker login` stored for this registry, and for no other. */
export async function credentialsFor(registry: string, machine: Machine): Promise<Credentials | undefined> {
  const settings = readSettings(machine);
  const serveraddress = registry === HUB ? HUB_KEY : registry;
  const helper = entryFor(registry, settings.credHelpers) ?? settings.credsStore;
  return (
    (helper ? await ask(helper, serveraddress, machine) : undefined) ??
    stored(registry, serveraddress, settings)
  );
}

function hostOf(key: string): string {
  const host = key
    .replace(/^https?:\/\//, "")
    .replace(/\/.*/s, "")
    .toLowerCase();
  return host === "index.docker.io" || host === "registry-1.docker.io" ? HUB : host;
}

function entryFor<T>(registry: string, entries: Record<string, T> | null | undefined): T | undefined {
  const all = Object.entries(entries ?? {});
  return (all.find(([key]) => key === registry) ?? all.find(([key]) => hostOf(key) === registry))?.[1];
}

function stored(registry: string, serveraddress: string, settings: Settings): Credentials | undefined {
  const { auth, username, password, identitytoken } = entryFor(registry, settings.auths) ?? {};
  if (identitytoken) return { serveraddress, identitytoken };
  if (!auth) return username && password ? { serveraddress, username, password } : undefined;
  const [name = "", ...secret] = Buffer.from(auth, "base64").toString().split(":");
  return { serveraddress, username: name, password: secret.join(":") };
}

async function ask(
  helper: string,
  serveraddress: string,
  { env }: Machine,
): Promise<Credentials | undefined> {
  const program = `docker-credential-${helper}`;
  const failed = (why: string): RunError =>
    new RunError("error", `The credential helper ${program}, named in Docker's config.json, ${why}.`);

  const reply = await new Promise<string | undefined>((resolve, reject) => {
    const child = execFile(program, ["get"], { env, timeout: HELPER_TIMEOUT_MS }, (error, stdout, stderr) => {
      if (!error) resolve(stdout);
      else if (/credentials not found/i.test(stdout + stderr)) resolve(undefined);
      else if (error.code === "ENOENT") reject(failed("is not on PATH"));
      else
        reject(
          failed(error.killed ? "did not answer" : `failed: ${(stderr || stdout).trim().slice(0, 300)}`),
        );
    });
    // A helper that exits without reading is judged by its exit status.
    child.stdin?.on("error", () => {}).end(serveraddress);
  });
  if (reply === undefined) return undefined;

  try {
    const { Username, Secret } = helperReplySchema.parse(JSON.parse(reply));
    if (!Secret) return undefined;
    return Username === "<token>"
      ? { serveraddress, identitytoken: Secret }
      : { serveraddress, username: Username, password: Secret };
  } catch {
    throw failed("gave an answer that could not be read");
  }
}
