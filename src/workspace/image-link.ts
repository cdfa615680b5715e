import { join } from "node:path";
import { messageOf } from "../agent/errors.js";
import { Folder } from "./folder.js";
import { initGitDir } from "./git.js";
import { BUILT_IN_RULES, ignoresOf, rulesOf } from "./ignore-rules.js";
import { removeTree } from "./layout.js";
import type { Link } from "./link.js";
import { baseOf, dirOf, isPlainPath, nameOf } from "./names.js";
import { trackedIn } from "./private-git.js";
import { Remote } from "./remote.js";
import { SandboxTracker } from "./sandbox-tracker.js";
import type { State } from "./state.js";
import type { Store } from "./store.js";

/** The project is in the image. If its changes cannot be followed, the run goes on without a patch. */
export function imageLink(state: State, store: Store): Link {
  const root = state.repo;
  let tracker: SandboxTracker | undefined;
  let problem: string | undefined;

  async function begin(remote: Remote): Promise<SandboxTracker> {
    if (root === "/") throw new Error("it is the whole file system");
    const missing = await remote.missingTools();
    if (missing.length > 0) throw new Error(`the image lacks ${missing.join(", ")}`);
    const [{ files }, { tracked, exclude }] = await Promise.all([remote.list(root), readGit(remote)]);
    const ignoreFiles = [...files].filter(([path]) => baseOf(path) === ".gitignore");
    ignoreFiles.sort(([a], [b]) => a.length - b.length);
    state.rules = [...BUILT_IN_RULES, ...exclude];
    await remote.fetch(root, ignoreFiles, (path, { mode, bytes }) => {
      if (mode !== "120000") state.rules.push(...rulesOf(nameOf(bytes), dirOf(path)));
    });
    const ignores = ignoresOf(state);
    const begun = new SandboxTracker(
      remote,
      root,
      store,
      (path, isFolder) => !tracked.has(path) && ignores(path, isFolder),
    );
    await begun.scan();
    return begun;
  }

  /** Only the index and the exclude file are read, as data, so the image needs no git. */
  async function readGit(remote: Remote): Promise<{ tracked: Set<string>; exclude: string[] }> {
    const scratch = new Folder(join(store.dir, "image"));
    initGitDir(scratch.root, {});
    const { files } = await remote.list(`${root}/.git`, ["objects"]);
    const wanted = [...files].filter(([path]) => path === "index" || path === "info/exclude");
    await remote.fetch(`${root}/.git`, wanted, (path, { bytes }) =>
      scratch.write(path, { mode: "100644", bytes }),
    );
    const found = {
      tracked: new Set((await trackedIn(scratch.root)).files.filter(isPlainPath)),
      exclude: rulesOf(scratch.text("info/exclude")),
    };
    removeTree(scratch.root);
    return found;
  }

  return {
    async attach(sandbox) {
      try {
        tracker = await begin(new Remote(sandbox));
      } catch (error) {
        sandbox.lost.throwIfAborted();
        problem = messageOf(error);
      }
    },
    async settle(record) {
      const changes = await tracker?.scan().catch((error: unknown) => {
        problem = messageOf(error);
      });
      if (changes) problem = undefined;
      await record(changes ?? []);
      return [];
    },
    blindSpot: () => problem,
    notes: () =>
      problem ? [`Changes in ${root} may be missing from the patch: ${problem.replace(/\.$/, "")}.`] : [],
  };
}
