import { randomBytes } from "node:crypto";
import { mkdir, readdir, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Image, LocalImages, OwnImage } from "../backend/images.js";
import type { Watch } from "../backend/watch.js";
import { homeId, stateHome } from "../runs/home.js";
import { claim, holderOf, holdersOf, type Lock, takeLock } from "../runs/lock.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { digestOf, digestOfFile } from "./survey.js";

/** Part of every key: raising it makes every older entry a miss, which `prune` still removes. */
const CACHE_VERSION = 1;
const POLL_MS = 200;
/** For one project and command. Enough to move between a few branches. */
const ENTRIES_KEPT = 4;

const ENTRY_LABEL = "sandbox-agent.cache.entry";
const DIGEST_LABEL = "sandbox-agent.cache.digest";
const FAMILY_LABEL = "sandbox-agent.cache.family";

export const entriesDir = (): string => join(stateHome(), "cache", "entries");
const heldDir = (): string => join(stateHome(), "cache", "held");

/**
 * An image, named by its key, and a folder of this machine. The image's labels name the folder and hold its
 * digest, so an entry appears all at once, and one whose folder was touched is a miss.
 */
export interface Entry {
  image: Image;
  dir: string;
}

export interface NewEntry {
  /** All that it may be found under. With none, it lasts only as long as this run. */
  names: string[];
  /** The entries that it supersedes, in time. */
  family: string;
  sandbox: Sandbox;
  /** Fills its folder. */
  write?(dir: string): Promise<void>;
}

export function nameOf(kind: "setup" | "packages", ...key: unknown[]): string {
  return `sandbox-agent/${kind}:v${CACHE_VERSION}-${digestOf(homeId(), key).slice(0, 32)}`;
}

/** One run's use of the cache. What it finds or saves is spared by `prune` until it closes. */
export class Cache {
  private readonly locks: Lock[] = [];
  private readonly passing: string[] = [];
  private turn: { lock: Lock; dir: string } | undefined;

  constructor(
    private readonly images: LocalImages,
    private readonly watch: Watch,
  ) {}

  async find(name: string): Promise<Entry | undefined> {
    const found = await this.images.find(name, this.watch.signal);
    const id = found && entryOf(found);
    if (!found || !id) return undefined;
    const dir = this.hold(id);
    if ((await digestOfFolder(dir).catch(() => "")) !== found.labels[DIGEST_LABEL]) return undefined;
    await utimes(dir, new Date(), new Date());
    return { image: { name, id: found.id }, dir };
  }

  /**
   * Lets one of the runs that miss `name` make it, while the others wait. They wait only once, so a setup that
   * fails or cannot be cached does not make a queue of them. Look again afterwards.
   */
  async takeTurn(name: string): Promise<void> {
    const dir = join(stateHome(), "cache", "making", digestOf(name));
    const lock = await takeLock(dir).catch(() => undefined);
    if (lock && "release" in lock) return void (this.turn = { lock, dir });
    this.watch.emit({ type: "progress", step: "Waiting for another run that is installing the same" });
    while (holderOf(dir)) await sleep(POLL_MS, undefined, { signal: this.watch.signal });
  }

  async endTurn(): Promise<void> {
    const { turn } = this;
    this.turn = undefined;
    turn?.lock.release();
    if (turn) await rm(turn.dir, { recursive: true, force: true });
  }

  async save({ names, family, sandbox, ...entry }: NewEntry): Promise<Image> {
    const { signal } = this.watch;
    const id = randomBytes(16).toString("hex");
    const dir = this.hold(id);
    const [name = `sandbox-agent/setup:run-${id}`, ...aliases] = names;
    try {
      if (names.length === 0) this.passing.push(name);
      else await mkdir(dir, { recursive: true, mode: 0o700 });
      await entry.write?.(dir);
      const digest = names.length > 0 ? await digestOfFolder(dir) : "none";
      const labels = { [ENTRY_LABEL]: id, [DIGEST_LABEL]: digest, [FAMILY_LABEL]: digestOf(family) };
      const image = await this.images.commit(sandbox, name, labels, signal);
      for (const alias of aliases) await this.images.tag(image, alias, signal);
      if (names.length > 0) await this.evict(digestOf(family)).catch(() => {});
      return image;
    } catch (error) {
      await rm(dir, { recursive: true, force: true });
      throw error;
    }
  }

  async close(): Promise<void> {
    await this.endTurn();
    for (const lock of this.locks.splice(0)) lock.release();
    for (const name of this.passing.splice(0).reverse()) await this.images.remove(name);
  }

  private hold(id: string): string {
    this.locks.push(claim(heldDir(), id));
    return join(entriesDir(), id);
  }

  private async evict(family: string): Promise<void> {
    const images = (await this.images.list()).filter(({ labels }) => labels[FAMILY_LABEL] === family);
    const dated = await Promise.all(
      images.map(async (image) => ({ image, at: await lastUse(entryOf(image)) })),
    );
    for (const { image } of dated.sort((a, b) => b.at - a.at).slice(ENTRIES_KEPT)) {
      if (!isHeld(entryOf(image))) await removeImage(this.images, image);
    }
  }
}

export function entryOf({ labels }: Pick<OwnImage, "labels">): string | undefined {
  return /^[\da-f]{32}$/.exec(labels[ENTRY_LABEL] ?? "")?.[0];
}

export function isHeld(id: string | undefined): boolean {
  return holdersOf(heldDir()).some(({ label }) => label === id);
}

/** In milliseconds since the epoch; 0 for an entry that has no folder. */
export async function lastUse(id: string | undefined): Promise<number> {
  return (id && (await stat(join(entriesDir(), id)).catch(() => undefined))?.mtimeMs) || 0;
}

/** Takes away our names for an image, and its folder. A name that the user gave it stays. */
export async function removeImage(images: LocalImages, image: OwnImage): Promise<boolean> {
  for (const name of image.names.length > 0 ? image.names.filter(isOurs) : [image.id]) {
    if (!(await images.remove(name))) return false;
  }
  const id = entryOf(image);
  if (id) await rm(join(entriesDir(), id), { recursive: true, force: true });
  return true;
}

export function isOurs(name: string): boolean {
  return /^sandbox-agent\/(setup|packages|project):/.test(name);
}

async function digestOfFolder(dir: string): Promise<string> {
  const names = (await readdir(dir)).sort();
  return digestOf(names, await Promise.all(names.map((name) => digestOfFile(join(dir, name)))));
}
