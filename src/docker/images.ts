import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import * as z from "zod";
import { messageOf, RunError } from "../agent/errors.js";
import { RUN_LABEL } from "../backend/backend.js";
import type { Image, ImageDetails } from "../backend/images.js";
import type { Watch } from "../backend/watch.js";
import { packagePath } from "../package.js";
import { deadline } from "../sandbox/deadline.js";
import { type Credentials, credentialsFor, registryOf } from "./credentials.js";
import type { Engine } from "./engine.js";
import { readProgress } from "./progress.js";
import { thisMachine } from "./settings.js";

export interface Build extends Watch {
  tag: string;
  /** A tar archive. */
  context: Readable;
  buildArgs: Readonly<Record<string, string>>;
  /** Its path in the context. `Dockerfile` by default. */
  dockerfile?: string;
  /** The network of the build's steps, if not the engine's default. */
  network?: string;
  target?: string;
  labels?: Readonly<Record<string, string>>;
  /** The images that it starts from, which may need a login. The argument `BASE` by default. */
  bases?: readonly string[];
}

/** An image that the package builds from its own files. */
export interface Recipe {
  tag: string;
  files: Readonly<Record<string, string>>;
  buildArgs: Readonly<Record<string, string>>;
}

const REQUEST_MS = 60_000;
const LOG_LINES_SHOWN = 15;
/** Loose: the engine has the last word. It keeps a name from changing the path of a request. */
const IMAGE_NAME = /^(?=.{1,512}$)[\w[][\w.:@\]-]*(\/\w[\w.:@-]*)*$/;

const detailsSchema = z.object({
  Id: z.string(),
  Os: z.string(),
  Architecture: z.string(),
  Config: z
    .object({
      User: z.string().nullish(),
      WorkingDir: z.string().nullish(),
      Volumes: z.record(z.string(), z.unknown()).nullish(),
      Labels: z.record(z.string(), z.string()).nullish(),
    })
    .nullish(),
});

/** Tags by content, so that a change to a file or an argument builds a new image. */
export function recipe(repository: string, files: Recipe["files"], buildArgs: Recipe["buildArgs"]): Recipe {
  const hash = createHash("sha256")
    .update(JSON.stringify([files, buildArgs]))
    .digest("hex");
  return { tag: `${repository}:${hash.slice(0, 12)}`, files, buildArgs };
}

export function defaultRecipe(base = process.env.SANDBOX_AGENT_BASE_IMAGE): Recipe {
  const Dockerfile = readFileSync(packagePath("Dockerfile.sandbox"), "utf8");
  return recipe("sandbox-agent/sandbox", { Dockerfile }, base ? { BASE: base } : {});
}

export function defaultImageName(): string {
  return defaultRecipe().tag;
}

/** Pulls a named image, or builds the default one, unless the engine has it. */
export async function ensureImage(
  engine: Engine,
  { image, ...watch }: Watch & { image?: string },
): Promise<Image> {
  if (image === undefined) return ensureBuilt(engine, defaultRecipe(), watch);
  return (await findImage(engine, image, watch.signal)) ?? pullImage(engine, image, watch);
}

export async function ensureBuilt(
  engine: Engine,
  { tag, files, buildArgs }: Recipe,
  options: Watch & Pick<Build, "network">,
): Promise<Image> {
  const found = await findImage(engine, tag, options.signal);
  if (found) return found;
  const archive = (await import("tar-stream")).default.pack();
  for (const [name, content] of Object.entries(files)) archive.entry({ name }, content);
  archive.finalize();
  return buildImage(engine, { ...options, tag, buildArgs, context: Readable.from(archive) });
}

export async function findImage(
  engine: Engine,
  name: string,
  signal: AbortSignal,
): Promise<Image | undefined> {
  const details = await inspectImage(engine, name, signal);
  return details && { name, id: details.id };
}

export async function inspectImage(
  engine: Engine,
  name: string,
  signal: AbortSignal,
): Promise<ImageDetails | undefined> {
  const invalid = (): RunError =>
    new RunError(
      "invalid",
      `${JSON.stringify(name)} is not an image's name. Use a lower-case name such as python:3.13.`,
    );
  if (!IMAGE_NAME.test(name)) throw invalid();
  try {
    const reply = await request(engine, `GET /images/${name}/json`, { signal });
    const { Id, Os, Architecture, Config } = detailsSchema.parse(reply);
    return {
      name,
      id: Id,
      platform: `${Os}/${Architecture}`,
      user: Config?.User ?? "",
      workdir: Config?.WorkingDir ?? "",
      volumes: Object.keys(Config?.Volumes ?? {}),
      labels: Config?.Labels ?? {},
    };
  } catch (cause) {
    signal.throwIfAborted();
    if (/invalid reference|must be lowercase/.test(messageOf(cause))) throw invalid();
    if ((cause as { statusCode?: number }).statusCode === 404) return undefined;
    const message = `Cannot look up the image ${name} at ${engine.address}: ${reasonOf(cause)}. Check that the engine is running.`;
    throw new RunError("error", message, { cause });
  }
}

export async function buildImage(engine: Engine, build: Build): Promise<Image> {
  const { tag, context, signal, emit } = build;
  const step = `Building the image ${tag}`;
  emit({ type: "progress", step });
  const log: string[] = [];
  const options = {
    t: tag,
    buildargs: build.buildArgs,
    labels: { ...build.labels, [RUN_LABEL]: "image" },
    forcerm: true,
    ...(build.dockerfile && { dockerfile: build.dockerfile }),
    ...(build.network && { networkmode: build.network }),
    ...(build.target && { target: build.target }),
    registryconfig: await baseCredentials(build.bases ?? [build.buildArgs.BASE ?? ""]),
  };
  try {
    const start = (abortSignal: AbortSignal): Promise<NodeJS.ReadableStream> =>
      engine.docker.buildImage(context, { ...options, abortSignal });
    await readProgress(start, signal, (detail) => {
      if (log.push(detail) > LOG_LINES_SHOWN) log.shift();
      emit({ type: "progress", step, detail });
    });
    return await made(engine, tag, signal);
  } catch (cause) {
    signal.throwIfAborted();
    const lines = [
      `Cannot build the image ${tag}: ${reasonOf(cause).slice(0, 500)}.`,
      ...log.map((line) => `  ${line.slice(0, 300)}`),
      "Correct the cause and run again, or name a ready image with --image.",
    ];
    throw new RunError("error", lines.join("\n"), { cause });
  }
}

async function pullImage(engine: Engine, name: string, { signal, emit }: Watch): Promise<Image> {
  const step = `Pulling the image ${name}`;
  emit({ type: "progress", step });
  const registry = registryOf(name);
  // A broken helper should not stop the pull of a public image.
  const credentials = await credentialsFor(registry, thisMachine()).catch((error: unknown) => {
    emit({ type: "notice", level: "warning", text: `${messageOf(error)} Pulling without a login.` });
  });
  // With no tag the engine would pull every tag.
  const fromImage = /[:@][^/]*$/.test(name) ? name : `${name}:latest`;
  try {
    const start = (abortSignal: AbortSignal): Promise<NodeJS.ReadableStream> =>
      engine.docker.createImage({ fromImage, abortSignal, ...(credentials && { authconfig: credentials }) });
    await readProgress(start, signal, (detail) => emit({ type: "progress", step, detail }));
    return await made(engine, name, signal);
  } catch (cause) {
    signal.throwIfAborted();
    const message =
      `The image ${name} is not on the engine and cannot be pulled: ${reasonOf(cause)}. ` +
      `Check the name and the network; for a private image, run \`docker login ${registry}\`.`;
    throw new RunError("error", message, { cause });
  }
}

export async function pushImage(engine: Engine, name: string, { signal, emit }: Watch): Promise<void> {
  const step = `Pushing the image ${name}`;
  emit({ type: "progress", step });
  const registry = registryOf(name);
  const { repo, tag } = splitTag(name);
  // The engine wants the header even where there is no login.
  const authconfig = (await credentialsFor(registry, thisMachine())) ?? { serveraddress: registry };
  try {
    const start = (abortSignal: AbortSignal): Promise<NodeJS.ReadableStream> =>
      engine.docker.getImage(repo).push({ tag, authconfig, abortSignal });
    await readProgress(start, signal, (detail) => emit({ type: "progress", step, detail }));
  } catch (cause) {
    signal.throwIfAborted();
    const advice = `Check the name and the network, and run \`docker login ${registry}\` if it needs a login.`;
    throw new RunError("error", `Cannot push the image ${name}: ${reasonOf(cause)}. ${advice}`, { cause });
  }
}

export function splitTag(name: string): { repo: string; tag: string } {
  const [, repo = name, tag = "latest"] = /^(.*):([^/:]*)$/.exec(name) ?? [];
  return { repo, tag };
}

/** `line` is a method and a path. dockerode's own calls never settle if a reply is cut short. */
export function request(
  { docker }: Engine,
  line: string,
  { signal, ms = REQUEST_MS }: { signal?: AbortSignal; ms?: number } = {},
): Promise<unknown> {
  const [method, path = ""] = line.split(" ");
  const { signal: abortSignal, release } = deadline(ms, signal);
  // With no options at all, the modem cuts the last character off a query.
  const options = { _query: {}, _body: {} };
  let stop: () => void;
  return new Promise((resolve, reject) => {
    stop = () => reject(abortSignal.reason);
    abortSignal.addEventListener("abort", stop);
    abortSignal.throwIfAborted();
    docker.modem.dial(
      // Podman refuses a commit that has no body.
      { method, path, options, allowEmpty: true, abortSignal, statusCodes: { 200: true, 201: true } },
      (error, reply) => (error ? reject(error) : resolve(reply)),
    );
  }).finally(() => {
    release();
    abortSignal.removeEventListener("abort", stop);
  });
}

type Logins = Record<string, Credentials & { username: string; password: string }>;

/** Lets a build pull a private base. If the login is needed and cannot be had, the build's failure says so. */
async function baseCredentials(bases: readonly string[]): Promise<Logins> {
  const logins: Logins = {};
  for (const registry of new Set(bases.map(registryOf))) {
    const login = await credentialsFor(registry, thisMachine()).catch(() => undefined);
    if (login) logins[login.serveraddress] = { username: "", password: "", ...login };
  }
  return logins;
}

/** A stream that was cut short ends as quietly as one that succeeded. */
async function made(engine: Engine, name: string, signal: AbortSignal): Promise<Image> {
  const image = await findImage(engine, name, signal);
  if (!image) throw new Error("the engine stopped without making it");
  return image;
}

export function reasonOf(error: unknown): string {
  return messageOf(error)
    .replace(/^\(HTTP code \d+\) [^-]*- /, "")
    .replace(/[.\s]+$/, "");
}
