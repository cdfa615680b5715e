import { readdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { RunError } from "../agent/errors.js";
import { type BuildRequest, type Image, type Images, localImages } from "../backend/images.js";
import type { Watch } from "../backend/watch.js";
import { readConfig } from "../config/file.js";
import type { Settings } from "../config/settings.js";
import type { Devcontainer } from "./devcontainer.js";

const FIELDS_TOLD = 12;

export interface ImageChoice extends Watch {
  settings: Pick<Settings, "image" | "dockerfile" | "devcontainerBuild" | "secretFiles" | "reveal">;
  repo?: string;
}

export interface ChosenImage {
  image: Image;
  /** Its name, unless the repository chose it or had a part in building it. */
  trusted?: string;
}

/**
 * The first of: `--dockerfile`, `--devcontainer-build`, `--image`, the image of devcontainer.json and the default.
 * A build comes first since only the user can ask for one, while the repository can set the image.
 */
export async function chooseImage(images: Images, choice: ImageChoice): Promise<ChosenImage> {
  const { settings, repo, emit } = choice;
  async function build(flag: string, request: BuildRequest): Promise<ChosenImage> {
    const local = localImages(images, flag);
    const { hiddenFromBuild } = await import("./context-secrets.js");
    const isHidden = await hiddenFromBuild(request.context, repo ?? request.context, settings);
    return { image: await local.build({ ...request, omit: isHidden }, choice) };
  }
  async function ensure(name: string | undefined, trusted: boolean): Promise<ChosenImage> {
    const image = await images.ensure(name, choice);
    return { image, trusted: trusted ? image.name : undefined };
  }
  if (settings.dockerfile !== undefined) {
    const dockerfile = resolve(settings.dockerfile);
    return build("--dockerfile", { dockerfile, context: repo ?? dirname(dockerfile) });
  }
  if (settings.image !== undefined && !settings.devcontainerBuild) {
    return ensure(settings.image, !(await namesImage(repo, settings.image)));
  }

  const found = await devcontainerOf(repo);
  if (settings.devcontainerBuild && !found?.build && !found?.image) {
    const why = found ? `${found.path} has no build.dockerfile` : "the project has no devcontainer.json";
    throw new RunError("invalid", `--devcontainer-build has nothing to build: ${why}. Leave the flag out.`);
  }
  if (found) emit({ type: "notice", level: "info", text: describe(found, settings.devcontainerBuild) });
  if (found?.build && settings.devcontainerBuild) return build("--devcontainer-build", await found.build());
  return ensure(found?.image, found?.image === undefined);
}

async function namesImage(repo: string | undefined, image: string): Promise<boolean> {
  if (!repo) return false;
  return readConfig(join(repo, "sandbox-agent.json"), { trusted: false }).then(
    (entries) => entries.some(({ key, value }) => key === "image" && String(value).trim() === image),
    () => true,
  );
}

async function devcontainerOf(repo: string | undefined): Promise<Devcontainer | undefined> {
  if (!repo || !(await readdir(repo)).some((name) => name.startsWith(".devcontainer"))) return undefined;
  return (await import("./devcontainer.js")).readDevcontainer(repo);
}

function describe({ path, image, build, ignored }: Devcontainer, mayBuild: boolean): string {
  const sentences = [];
  if (build && mayBuild) sentences.push(`Using the build of ${path}.`);
  else if (image) sentences.push(`Using the image of ${path}.`);
  else sentences.push(`${path} names no image, so the default one is used.`);
  if (build && !mayBuild) sentences.push("Its build has the full network, so it needs --devcontainer-build.");
  const names = ignored.slice(0, FIELDS_TOLD).map((name) => name.slice(0, 60));
  if (ignored.length > FIELDS_TOLD) names.push(`${ignored.length - FIELDS_TOLD} more`);
  if (names.length > 0) sentences.push(`Ignored: ${names.join(", ")}.`);
  return sentences.join(" ");
}
