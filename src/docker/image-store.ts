import { createHash } from "node:crypto";
import { statfs } from "node:fs/promises";
import { hostname } from "node:os";
import * as z from "zod";
import { RunError } from "../agent/errors.js";
import { HOME_LABEL, RUN_LABEL } from "../backend/backend.js";
import type { BuildRequest, Image, Images, LocalImages, OwnImage } from "../backend/images.js";
import type { Watch } from "../backend/watch.js";
import { homeId } from "../runs/home.js";
import type { Engine } from "./engine.js";
import { buildImage, ensureImage, inspectImage, pushImage, reasonOf, request, splitTag } from "./images.js";

const COMMIT_MS = 30 * 60_000;
const REMOVE_MS = 5 * 60_000;

const listSchema = z.array(
  z.object({
    Id: z.string(),
    Created: z.number(),
    RepoTags: z.array(z.string()).nullish(),
    Labels: z.record(z.string(), z.string()).nullish(),
  }),
);

export function imageStore(engine: Engine): Images & { local: LocalImages } {
  const builds = new Map<string, Promise<unknown>>();
  return {
    ensure: (image, { signal, emit }) => ensureImage(engine, { image, signal, emit }),
    local: {
      find: (name, signal) => inspectImage(engine, name, signal),
      build: (wanted, watch) => buildFolder(engine, wanted, watch, builds),
      async commit({ id }, name, labels, signal) {
        // Pausing a container while an exec is starting in it deadlocks Docker, and lanes open at any time.
        const query = new URLSearchParams({ container: id, pause: "false", ...splitTag(name) });
        const all = Object.entries({ ...labels, [RUN_LABEL]: "image", [HOME_LABEL]: homeId() });
        // One a line, since Podman takes all that follows a line's first name for its value.
        query.set("changes", all.map(([key, value]) => `LABEL ${key}=${JSON.stringify(value)}`).join("\n"));
        const saving = request(engine, `POST /commit?${query.toString()}`, {
          signal,
          ms: COMMIT_MS,
        });
        const reply = await explained(`save the image ${name}`, saving, signal);
        // Podman leaves out the prefix here alone, and an id is part of the next step's key.
        return {
          name,
          id: z
            .object({ Id: z.string() })
            .parse(reply)
            .Id.replace(/^(sha256:)?/, "sha256:"),
        };
      },
      async tag({ id }, name, signal) {
        const query = new URLSearchParams(splitTag(name));
        const naming = request(engine, `POST /images/${id}/tag?${query.toString()}`, { signal });
        await explained(`name an image ${name}`, naming, signal);
        return { name, id };
      },
      push: (name, watch) => pushImage(engine, name, watch),
      remove: (name) => explained(`remove the image ${name}`, remove(engine, name)),
      list: () => explained("list the images", list(engine)),
      machine: () => explained("ask the engine about its machine", machine(engine)),
    },
  };
}

/** Runs that want the same image take turns, so all but the first find it built. */
async function buildFolder(
  engine: Engine,
  wanted: BuildRequest,
  { signal, emit }: Watch,
  builds: Map<string, Promise<unknown>>,
): Promise<Image> {
  const { DOCKERFILE, readContext } = await import("./build-context.js");
  const { dockerfile, digest, archive } = await readContext(wanted, signal);
  const { buildArgs = {}, target } = wanted;
  const hash = createHash("sha256").update(JSON.stringify([digest, buildArgs, target]));
  const tag = `sandbox-agent/project:${hash.digest("hex").slice(0, 24)}`;
  async function build(): Promise<Image> {
    const found = await inspectImage(engine, tag, signal);
    if (found) return { name: tag, id: found.id };
    const bases = [...dockerfile.matchAll(/^\s*FROM\s+(?:--\S+\s+)*(\S+)/gim)].map((match) => match[1] ?? "");
    const labels = { [HOME_LABEL]: homeId() };
    const options = { tag, buildArgs, target, bases, labels, signal, emit };
    return buildImage(engine, { ...options, context: archive(), dockerfile: DOCKERFILE });
  }
  const turn = (builds.get(tag) ?? Promise.resolve()).then(build, build);
  builds.set(tag, turn);
  return turn;
}

async function remove(engine: Engine, name: string): Promise<boolean> {
  try {
    if (await inspectImage(engine, name, AbortSignal.timeout(REMOVE_MS))) {
      await request(engine, `DELETE /images/${name}`, { ms: REMOVE_MS });
    }
    return true;
  } catch (error) {
    const { statusCode } = error as { statusCode?: number };
    if (statusCode === 404 || statusCode === 409) return statusCode === 404;
    throw error;
  }
}

async function list(engine: Engine): Promise<OwnImage[]> {
  const query = new URLSearchParams({ filters: JSON.stringify({ label: [`${HOME_LABEL}=${homeId()}`] }) });
  const images = listSchema.parse(await request(engine, `GET /images/json?${query.toString()}`));
  return images.map(({ Id, Created, RepoTags, Labels }) => ({
    id: Id,
    created: Created * 1000,
    // Podman gives a name that has no registry one of these.
    names: (RepoTags ?? [])
      .filter((name) => !name.startsWith("<none>"))
      .map((name) => name.replace(/^(localhost|docker\.io)\//, "")),
    labels: Labels ?? {},
  }));
}

async function machine(engine: Engine): ReturnType<LocalImages["machine"]> {
  const [version, info] = await Promise.all([request(engine, "GET /version"), request(engine, "GET /info")]);
  const { Os, Arch } = z.object({ Os: z.string(), Arch: z.string() }).parse(version);
  const { Name, DockerRootDir } = z.object({ Name: z.string(), DockerRootDir: z.string() }).parse(info);
  const disk = Name === hostname() ? await statfs(DockerRootDir).catch(() => undefined) : undefined;
  return { platform: `${Os}/${Arch}`, freeBytes: disk && disk.bavail * disk.bsize };
}

async function explained<T>(action: string, work: Promise<T>, signal?: AbortSignal): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    signal?.throwIfAborted();
    if (cause instanceof RunError) throw cause;
    throw new RunError("error", `Cannot ${action}: ${reasonOf(cause)}.`, { cause });
  }
}
