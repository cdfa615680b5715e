import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { RunError } from "../agent/errors.js";
import type { Cargo } from "./copy.js";
import { Folder } from "./folder.js";
import type { FolderTracker } from "./folder-tracker.js";
import { ignoresOf } from "./ignore-rules.js";
import { gitDirInSandbox, gitPlacements, rootOf } from "./layout.js";
import { HISTORY } from "./leftovers.js";
import type { Link } from "./link.js";
import { child, listed } from "./names.js";
import { gitDirOf } from "./private-git.js";
import { Remote } from "./remote.js";
import { planRestore, restore } from "./restore.js";
import { SandboxTracker } from "./sandbox-tracker.js";
import type { Change, State } from "./state.js";
import { type Store, versionOf } from "./store.js";

export interface StreamParts {
  runDir: string;
  state: State;
  store: Store;
  host: FolderTracker;
  /** Settles when `host` has its index. */
  ready: Promise<void>;
  cargo: Cargo;
  covered: readonly string[];
}

/** The sandbox has files of its own. At each checkpoint its changes come home, and the user's go to it. */
export function streamLink({ runDir, state, store, host, ready, cargo, covered }: StreamParts): Link {
  const root = rootOf(state);
  const inRoot = (path: string): string => child(root, path);
  const stranded = new Set<string>();
  const gitStamps = new Map<string, string>();
  let remote: Remote;
  let tracker: SandboxTracker;

  async function sendGit(): Promise<void> {
    const placements = gitPlacements(runDir, state, root);
    // An image that was saved after a setup has an earlier run's.
    await remote.remove(
      "/",
      placements.map(({ target }) => target),
    );
    for (const { source, target, readOnly } of placements) {
      if (statSync(source).isFile()) {
        await remote.send(new Folder(dirname(source)), [basename(source)], () => target);
        continue;
      }
      const from = new Folder(source);
      const files = from.walk("", (path) => readOnly && path === "info");
      const paths = [...["refs", "hooks", "pack"].filter((dir) => from.stat(dir)), ...files];
      await remote.send(from, paths, (path) => child(target, path));
    }
  }

  /** Commits and stashes must outlast the sandbox too. */
  async function fetchGit(index: number): Promise<void> {
    const dir = gitDirInSandbox(state, index);
    const live = new Folder(gitDirOf(runDir, index, "live"));
    const { files, complete } = await remote.list(dir);
    if (!complete) return;
    const touched = [...files].filter(
      ([path, { stamp }]) => HISTORY.test(path) && gitStamps.get(child(dir, path)) !== stamp,
    );
    for (const path of Array.from(live.walk())) {
      if (HISTORY.test(path) && !files.has(path) && !path.startsWith("objects/")) live.remove(path);
    }
    await remote.fetch(dir, touched, (path, content) => {
      const { stamp = "", fresh } = files.get(path) ?? {};
      if (content.mode !== "120000") live.write(path, content);
      gitStamps.set(child(dir, path), fresh ? "" : stamp);
    });
  }

  async function push(): Promise<Change[]> {
    const changes = (await host.scan()).filter(({ path, after }) => tracker.versionOf(path) !== after);
    const paths = changes.map(({ path }) => path);
    await remote.remove(root, paths);
    for (const path of paths) tracker.expect(path, null);
    await remote.send(host.folder, paths, inRoot, (path, content) =>
      tracker.expect(path, store.put(content)),
    );
    return changes;
  }

  return {
    async attach(sandbox) {
      remote = new Remote(sandbox);
      tracker = new SandboxTracker(remote, root, store, ignoresOf(state, state.secrets));
      const missing = await remote.missingTools();
      if (missing.length > 0) {
        const text = `The project cannot be sent to an image that lacks ${missing.join(", ")}. Choose another with --image.`;
        throw new RunError("error", text);
      }
      const isCovered = new Set(covered);
      await remote.send(host.folder, [...cargo.folders, ...cargo.files], inRoot, (path, content) => {
        if (isCovered.has(path)) tracker.expect(path, versionOf(content));
      });
      await sendGit();
      await Promise.all([ready, tracker.trust()]);
      await push();
    },
    async settle(record, until) {
      const changes = await tracker.scan();
      await record(changes);
      const { changes: writes, edited, impossible } = await planRestore(host.folder, store, changes, "merge");
      for (const path of [...edited, ...impossible, ...(await restore(host.folder, store, writes))]) {
        stranded.add(path);
      }
      const pushed = await push();
      if (until !== undefined) for (const index of state.repositories.keys()) await fetchGit(index);
      return pushed;
    },
    notes() {
      const odd = covered.filter((path) => !path.isWellFormed());
      return [
        stranded.size > 0 &&
          `The sandbox's changes to ${listed([...stranded])} were not brought home: the files were edited here meanwhile, or are over 100 MiB. See \`sandbox-agent diff\`.`,
        odd.length > 0 && `The sandbox was not sent ${listed(odd)}: the names are not UTF-8.`,
      ].filter((note) => note !== false);
    },
  };
}
