import { baseOf, child, listed } from "./names.js";
import type { NetChange } from "./net.js";
import type { Project } from "./project.js";
import { isBackup, isStaged } from "./staged.js";
import { isOpaque, type State } from "./state.js";
import { hasContent, type Store } from "./store.js";
import { pathsNamed, surveyOf } from "./survey.js";

const RUN_BY_OTHERS = new RegExp(
  `(^|/)(${[
    String.raw`\.(husky|githooks|git-hooks|hooks|circleci|buildkite|devcontainer)/.*`,
    "(pre|post)-(commit|push|merge|checkout|rebase|rewrite)|(prepare-)?commit-msg",
    String.raw`\.pre-commit-config\.ya?ml|\.?lefthook(-local)?\.ya?ml|\.gitmodules|\.gitconfig|HEAD`,
    String.raw`\.github/(workflows|actions)/.*|action\.ya?ml|\.gitlab-ci\.yml|\.travis\.yml|Jenkinsfile`,
    String.raw`(azure|bitbucket)-pipelines\.yml|\.devcontainer\.json|sandbox-agent\.json`,
    String.raw`\.vscode/(tasks|launch|settings|mcp)\.json|.*\.code-workspace|\.idea/runConfigurations/.*`,
    String.raw`\.zed/.*|\.(exrc|nvim\.lua|dir-locals\.el|mcp\.json)|\.(claude|cursor)/(settings.*|hooks.*|mcp\.json)`,
    String.raw`\.envrc|\.?mise\.toml|\.npmrc|\.yarnrc(\.yml)?|\.pnpmfile\.cjs|\.cargo/config(\.toml)?`,
    String.raw`setup\.py|build\.rs|gradlew|mvnw|(GNU)?Makefile`,
  ].join("|")})$`,
  "is",
);

/** Whether git, an editor, a package manager or CI runs such a file, often without being asked. */
function isRunByOthers(path: string): boolean {
  return RUN_BY_OTHERS.test(path);
}

/** What to know about the agent's changes before using them. */
export async function changeWarnings(changes: readonly NetChange[], store: Store): Promise<string[]> {
  const run: string[] = [];
  for (const { path, before, after } of changes) {
    if (after === null) continue;
    if (isRunByOthers(path)) run.push(path);
    if (!["package.json", "composer.json"].includes(baseOf(path))) continue;
    const [old, now] = await Promise.all([before, after].map((version) => scriptsIn(version, store)));
    if (old !== now) run.push(`${path} (its scripts)`);
  }
  const pathsOf = (test: (change: NetChange) => unknown): string[] =>
    changes.filter(test).map(({ path }) => path);
  return [
    ...about(run, "Your machine or CI may run these changed files, so read them first"),
    ...about(
      pathsOf(({ before, after }) => isOpaque(before) || isOpaque(after)),
      "These changed, but are unreadable or over 100 MiB, so the patch and undo leave them out",
    ),
    ...about(
      pathsOf(({ entangled }) => entangled),
      "The diff of these includes edits of yours, because the agent changed the same lines",
    ),
  ];
}

/** What the sandbox may have put in the user's folder, since it was surveyed, that no checkpoint shows. */
export async function folderWarnings(
  { folder, survey, ours, isSecret }: Project,
  state: State,
  since: number,
  accounted: ReadonlySet<string>,
): Promise<string[]> {
  const now = await surveyOf(folder, ours, isSecret);
  const repositories = now.repositories.filter((dir) => !survey.repositories.includes(dir));
  const ignored = pathsNamed(now, (name, dir) => isRunByOthers(child(dir, name))).filter(
    (path) =>
      !accounted.has(path) && !state.secrets.includes(path) && (folder.stat(path)?.ctimeMs ?? 0) > since,
  );
  return [
    ...about(
      repositories.map((dir) => child(dir, ".git")),
      "Git obeys the hooks and config in a new .git, which undo leaves, so read or remove these before using git there",
    ),
    ...about(
      pathsNamed(now, isStaged).filter((path) => isBackup(folder, path)),
      "A write was cut short, so a file beside each of these may be incomplete. They hold its old content, and are yours to remove",
    ),
    ...about(ignored, "Your machine may run these ignored files, which changed and are not in the diff"),
  ];
}

export function about(paths: readonly string[], sentence: string): string[] {
  return paths.length > 0 ? [`${sentence}: ${listed(paths, 20)}.`] : [];
}

async function scriptsIn(version: string | null, store: Store): Promise<string> {
  for await (const { bytes } of store.contents(hasContent(version) ? [version] : [])) {
    try {
      const { scripts } = JSON.parse(bytes.toString().replace(/^\ufeff/, "")) as { scripts?: unknown };
      return JSON.stringify(scripts ?? {});
    } catch {
      return version ?? "";
    }
  }
  return "{}";
}
