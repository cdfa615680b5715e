import { realpath } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { messageOf, RunError } from "../agent/errors.js";
import { type Image, type Images, localImages } from "../backend/images.js";
import type { Watch } from "../backend/watch.js";
import type { Settings } from "../config/settings.js";
import type { Source } from "../workspace/workspace.js";
import { within } from "./folders.js";
import type { PlannedTask } from "./plan.js";
import { demandRoomForImage } from "./preflight.js";
import { withoutCredentials } from "./projects/git.js";
import type { Origin } from "./projects/origin.js";
import { clone, commitIn, snapshot } from "./projects/snapshot.js";
import { remove, type Scratch } from "./scratch.js";
import { Shared } from "./shared.js";

/** What an attempt starts from. */
export interface Supply {
  image: string;
  source: Source;
  commit: string | null;
}

interface ReadyImage {
  name: string;
  workdir: string | undefined;
  /** Whether this batch brought it to the engine. */
  ours: boolean;
}

type Wanted = Pick<Settings, "image" | "dockerfile">;

/** Prepares each image, clone and snapshot once, and lets it go when the last attempt that needs it is done. */
export class Supplies {
  private readonly images = new Shared<ReadyImage>((image) => this.letGo(image));
  /** By an image's name, since Dockerfiles in several folders may give one image. */
  private readonly holders = new Map<string, number>();
  private readonly removals = new Map<string, Promise<boolean> | undefined>();
  private readonly clones = new Shared<string>(remove);
  private readonly snapshots = new Shared<{ dir: string; commit?: string }>(({ dir }) => remove(dir));

  constructor(
    private readonly store: Images,
    private readonly scratch: Scratch,
    private readonly watch: Watch,
    private readonly policy: { removeImages: boolean; hidden: readonly string[] },
  ) {}

  /** Once for each attempt, before any starts. */
  expect(task: PlannedTask, wanted: Wanted): void {
    for (const [shared, key] of this.keys(task, wanted)) shared.expect(key);
  }

  async release(task: PlannedTask, wanted: Wanted): Promise<void> {
    for (const [shared, key] of this.keys(task, wanted)) await shared.release(key);
  }

  async close(): Promise<void> {
    for (const shared of [this.snapshots, this.clones, this.images]) await shared.close();
  }

  async get({ project, origin }: PlannedTask, wanted: Wanted): Promise<Supply> {
    const ready = this.images.get(imageKey(wanted), () => this.prepareImage(wanted));
    if (project.kind === "image") {
      const { name, workdir } = await ready;
      const root = project.root ?? workdir;
      if (root === undefined) {
        throw new RunError(
          "error",
          `This back end cannot tell the WORKDIR of ${name}. Set the task's environment.workdir.`,
        );
      }
      return {
        image: name,
        source: { kind: "image", root, user: project.user },
        commit: project.commit ?? null,
      };
    }
    const [{ name }, { dir, commit }] = await Promise.all([
      ready,
      this.snapshots.get(snapshotKey(project), async () => {
        const from = origin ?? (await this.remote(project.repo, project.ref ?? "HEAD"));
        const target = this.scratch.next();
        await snapshot(from, target, this.watch.signal);
        return { dir: target, commit: from.commit };
      }),
    ]);
    return { image: name, source: { kind: "copy", repo: dir }, commit: commit ?? null };
  }

  private keys(
    { project }: PlannedTask,
    wanted: Wanted,
  ): [Pick<Shared<unknown>, "expect" | "release">, string][] {
    if (project.kind === "image") return [[this.images, imageKey(wanted)]];
    return [
      [this.images, imageKey(wanted)],
      [this.snapshots, snapshotKey(project)],
      [this.clones, project.repo],
    ];
  }

  private async remote(url: string, ref: string): Promise<Origin> {
    const { signal, emit } = this.watch;
    const dir = await this.clones.get(url, async () => {
      emit({ type: "progress", step: `Cloning ${withoutCredentials(url)}` });
      const target = this.scratch.next();
      await clone(url, target, signal);
      return target;
    });
    const commit = await commitIn(dir, url, ref, signal);
    return { dir, commit, asItStands: false, hidden: [], digest: commit };
  }

  private async prepareImage(wanted: Wanted): Promise<ReadyImage> {
    const { store, watch } = this;
    const { image, dockerfile } = wanted;
    const present = image === undefined || (await store.local?.find(image, watch.signal)) !== undefined;
    const ours = dockerfile !== undefined || !present;
    if (ours) await demandRoomForImage(store);
    const { name } = await this.fetchImage(wanted);
    this.holders.set(name, (this.holders.get(name) ?? 0) + 1);
    // Its last holder may have let it go meanwhile.
    if (await this.removals.get(name)) await this.fetchImage(wanted);
    const details = await store.local?.find(name, watch.signal);
    return { name, workdir: details && (details.workdir || "/"), ours };
  }

  private async fetchImage({ image, dockerfile }: Wanted): Promise<Image> {
    const { store, watch } = this;
    if (!dockerfile) return store.ensure(image, watch);
    const context = dirname(resolve(dockerfile));
    const real = await realpath(context).catch(() => context);
    const hidden = new Set(this.policy.hidden.map((path) => within(real, path)));
    return localImages(store, dockerfile).build(
      { context, dockerfile, omit: (path) => hidden.has(path) },
      watch,
    );
  }

  private async letGo({ name, ours }: ReadyImage): Promise<void> {
    const left = (this.holders.get(name) ?? 0) - 1;
    this.holders.set(name, left);
    if (left > 0 || !ours || !this.policy.removeImages) return;
    const removal = this.store.local?.remove(name).catch((error: unknown) => {
      this.watch.emit({ type: "notice", level: "warning", text: messageOf(error) });
      return false;
    });
    this.removals.set(name, removal);
    await removal;
  }
}

function imageKey({ image, dockerfile }: Wanted): string {
  return JSON.stringify([image, dockerfile]);
}

function snapshotKey({ repo, ref }: { repo: string; ref?: string }): string {
  return JSON.stringify([repo, ref]);
}
