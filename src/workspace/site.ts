import { RunError } from "../agent/errors.js";
import type { Watch } from "../backend/watch.js";
import type { Mount, User } from "../sandbox/sandbox.js";
import { bindLink } from "./bind-link.js";
import { recover } from "./checkpoints.js";
import { cargoOf, copyOf, makeCopy } from "./copy.js";
import { Folder } from "./folder.js";
import { lockFolder } from "./folder-lock.js";
import { FolderTracker } from "./folder-tracker.js";
import { imageLink } from "./image-link.js";
import { gitPlacements, handOver, mountsFor, removeTree, rootOf } from "./layout.js";
import type { Link } from "./link.js";
import { listed } from "./names.js";
import { ASIDE, gitDirOf } from "./private-git.js";
import { beginState, installedIn, type Project, reopenProject } from "./project.js";
import { hiddenOf, watchHidden } from "./secrets.js";
import { clearStaged, isStaged } from "./staged.js";
import { loadState, newState, type State, saveState, stored } from "./state.js";
import type { Store } from "./store.js";
import { streamLink } from "./stream-link.js";
import { pathsNamed } from "./survey.js";

/** Where the project is: the user's folder itself, a copy of it, or a folder that the image has. */
export type Source = { kind: "mount" | "copy"; repo: string } | { kind: "image"; root: string; user: User };

export interface WorkspaceOptions extends Watch {
  source: Source;
  /** A stream of tar archives stands in for mounts on a back end that cannot see this machine's folders. */
  transfer: "bind" | "stream";
  runId: string;
  /** The run's own folder. If it holds a workspace's state already, that work goes on. */
  stateDir: string;
  secretFiles: readonly string[];
  reveal: readonly string[];
}

/** What a sandbox for the project starts with. */
export interface Place {
  /** Inside the sandbox. */
  readonly root: string;
  /** The folder of this machine that is mounted at `root`, if one is. */
  readonly hostDir: string | undefined;
  /** The folders of the project, such as node_modules, that hold installed packages and nothing that git tracks. */
  readonly dependencies: readonly string[];
  readonly owner: User;
  readonly mounts: readonly Mount[];
  /** What git needs outside `root`, besides read-only mounts. The sandbox's user can create these paths. */
  readonly gitPaths: readonly string[];
  /** For the system prompt, one sentence each. */
  readonly facts: readonly string[];
}

/** A project that is ready for a sandbox. */
export interface Site {
  state: State;
  place: Place;
  link: Link;
  /** The folder of the host that checkpoints follow: the user's, or its copy. */
  project?: Project;
  checkHidden: () => void;
  close(): Promise<void>;
}

export async function openSite(options: WorkspaceOptions, store: Store): Promise<Site> {
  const { source, stateDir, runId } = options;
  if (source.kind === "image") {
    removeTree(stored(stateDir));
    await store.reset();
    const state = { ...newState("image", source.root), streamed: true };
    saveState(stateDir, state);
    const place = {
      root: source.root,
      hostDir: undefined,
      dependencies: [],
      owner: source.user,
      mounts: [],
      gitPaths: [],
      facts: [],
    };
    return { state, place, link: imageLink(state, store), checkHidden() {}, close: () => store.reset() };
  }
  const advice = "Wait for it to end, or add --copy to work on a copy.";
  const lock = source.kind === "mount" ? await lockFolder(source.repo, runId, advice) : undefined;
  try {
    const site = await openFolder(options, source, store);
    return { ...site, close: () => site.close().finally(() => lock?.release()) };
  } catch (error) {
    lock?.release();
    throw error;
  }
}

type FolderSource = Extract<Source, { repo: string }>;

async function openFolder(options: WorkspaceOptions, source: FolderSource, store: Store): Promise<Site> {
  const { stateDir, transfer, signal } = options;
  const original = new Folder(source.repo);
  const self = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  const owner = source.kind === "copy" && self.uid !== 0 ? self : original.owner;
  const earlier = await loadState(stateDir);
  const { state, project, hidden, left } = await (earlier
    ? goOn(options, earlier, store)
    : begin(options, source, owner));
  signal.throwIfAborted();

  for (const path of pathsNamed(project.survey, isStaged)) clearStaged(project.folder, path);
  state.streamed = transfer === "stream";
  const root = rootOf(state);
  const mounts = state.streamed ? [] : mountsFor(stateDir, state, project, hidden);
  const cargo = state.streamed ? await cargoOf(project, state, hidden) : undefined;
  await store.reset(state.repositories.flatMap(({ objects, sha1 }) => (sha1 ? objects : [])));
  saveState(stateDir, state);
  const host = new FolderTracker(project.folder, store, state);
  // This overlaps the start of the sandbox.
  const ready = host.begin(project.covered);
  const idle = ready.catch(() => {});

  const absent = [...left, ...(cargo?.left ?? [])];
  const told = [
    hidden.length > 0 &&
      `Hidden from the sandbox: ${listed(hidden, 20)}. Add --reveal FILE if the work needs one.`,
    absent.length > 0 && `Ignored by git and too large to copy: ${listed(absent)}.`,
  ];
  for (const text of told) if (text) options.emit({ type: "notice", level: "info", text });
  const gitPaths = gitPlacements(stateDir, state, root)
    .filter(({ target, readOnly }) => target.startsWith(ASIDE) && (state.streamed || !readOnly))
    .map(({ target }) => target);
  const pinned = mounts.some(
    ({ source }) => source.startsWith(`${project.folder.root}/`) && state.source === "mount",
  );
  const hostDir = state.streamed ? undefined : project.folder.root;
  const dependencies = installedIn(project).filter((dir) => project.folder.stat(dir));
  return {
    state,
    project,
    place: {
      root,
      hostDir,
      dependencies,
      owner,
      mounts,
      gitPaths,
      facts: factsOf(state, hidden, absent, pinned),
    },
    link: cargo
      ? streamLink({ runDir: stateDir, state, store, host, ready, cargo, covered: project.covered })
      : bindLink(host, ready, state.source === "mount"),
    checkHidden: watchHidden(original, state.source === "mount" && !state.streamed ? hidden : []),
    async close() {
      await idle;
      // A checkpoint that is still owed needs the index.
      if (state.unsettled && !state.streamed) return;
      saveState(stateDir, Object.assign(state, { seen: [] }));
      await store.reset();
    },
  };
}

interface Begun {
  state: State;
  project: Project;
  hidden: string[];
  /** What was too large to copy. */
  left: string[];
}

async function begin(options: WorkspaceOptions, { kind, repo }: FolderSource, owner: User): Promise<Begun> {
  const { stateDir, emit } = options;
  const [state, project] = await beginState(stateDir, kind, repo, options.secretFiles);
  const hidden = hiddenOf(project.folder, state.secrets, options);
  for (const index of state.repositories.keys()) handOver(gitDirOf(stateDir, index, "live"), owner);
  if (kind === "mount") return { state, project, hidden, left: [] };
  const cargo = await cargoOf(project, state, hidden);
  if (cargo.files.length > 5000) emit({ type: "progress", step: "Copying the project" });
  const folder = copyOf(stateDir, state);
  await makeCopy(project.folder, folder, state, cargo);
  handOver(folder.root, owner);
  return { state, project: { ...project, folder, ours: [] }, hidden, left: cargo.left };
}

async function goOn(options: WorkspaceOptions, state: State, store: Store): Promise<Begun> {
  const { stateDir, source } = options;
  if (source.kind !== state.source || !("repo" in source) || source.repo !== state.repo) {
    const how = state.source === "copy" ? "on a copy of" : "in";
    throw new RunError("invalid", `This run began ${how} ${state.repo}, and can go on only there.`);
  }
  const original = new Folder(state.repo);
  const folder = state.source === "copy" ? copyOf(stateDir, state) : original;
  if (state.unsettled) await recover(stateDir, state, store, folder);
  const project = await reopenProject(stateDir, state, folder, options.secretFiles);
  const hidden = hiddenOf(original, state.secrets, options);
  for (const path of state.secrets) {
    const content =
      folder !== original && !hidden.includes(path) && !folder.stat(path) && original.read(path);
    if (content) folder.write(path, content);
  }
  return { state, project, hidden, left: [] };
}

function factsOf(state: State, hidden: string[], absent: string[], pinned: boolean): string[] {
  const inGit = state.repositories.some(({ path }) => path === "");
  return [
    inGit
      ? "Git here is private to this run and has no remotes: commits, branches and stashes do not reach the user's repository, but changes to files do, so leave your work in the files."
      : "The project is not a git repository.",
    state.prefix !== "" && `Only the folder ${state.prefix} of the repository is here.`,
    hidden.length > 0 &&
      `These secret files are hidden from you, so they are empty or missing, and must be left alone: ${listed(hidden, 20)}. If the work needs one, tell the user to add --reveal FILE.`,
    absent.length > 0 && `These ignored files were too large to bring along: ${listed(absent)}.`,
    pinned &&
      "Folders that hold a secret file or a submodule are mount points: they cannot be renamed, and to move a file in or out use mv rather than git mv.",
  ].filter((fact) => fact !== false);
}
