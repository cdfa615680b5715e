import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import picomatch from "picomatch";
import { RunError } from "../agent/errors.js";
import type { Emit } from "../agent/events.js";
import { type Folder, orAbsent } from "./folder.js";
import { baseOf, child, listed, pathBeneath } from "./names.js";
import { pathsNamed, type Survey } from "./survey.js";

const SECRET_FILES = [
  "{.env,.env.*,.env-*,*.env,.envrc,.dev.vars,.flaskenv}",
  "*.{pem,key,p8,p12,pfx,jks,keystore,ppk,kdbx}",
  "id_{rsa,dsa,ecdsa,ed25519}{,_sk}",
  "{.netrc,_netrc,.npmrc,.pypirc,.pgpass,.git-credentials,.htpasswd,.vault-token,kubeconfig}",
  "{credentials,secrets,client_secret*,service-account*}.{json,yml,yaml,toml}",
  "*.{tfvars,tfvars.json,tfstate,tfstate.backup}",
  "**/{.ssh/*,.aws/credentials,.kube/config,.docker/config.json}",
];
const TEMPLATE = /\.(example|sample|template|dist|defaults)$|^(example|sample)\.env$/i;
/** Each costs a mount. */
const MAX_SECRETS = 1000;

/** As in .gitignore: a glob without a slash matches a name at any depth, and a folder stands for all in it. */
function matcherOf(globs: readonly string[], folders: boolean): (path: string) => boolean {
  const patterns = globs.flatMap((glob) => {
    const bare = glob.replace(/\/$/, "");
    const pattern = bare.includes("/") ? bare.replace(/^\.?\//, "") : `**/${bare}`;
    return pattern === "" ? [] : folders ? [pattern, `${pattern}/**`] : [pattern];
  });
  const matches = picomatch(patterns, { dot: true, nocase: true });
  return (path) => matches(path.replace(/[\r\n]/g, " "));
}

/** Whether a path is one of the usual secret files, or matches one of the user's globs. */
export function looksSecret(globs: readonly string[]): (path: string) => boolean {
  const [usual, named] = [matcherOf(SECRET_FILES, false), matcherOf(globs, true)];
  return (path) => (usual(path) && !TEMPLATE.test(baseOf(path))) || named(path);
}

/** The secret files that are not `known` to git or the agent. Where one is a link, it is the file that it leads to. */
export function findSecrets(
  folder: Folder,
  survey: Survey,
  isSecret: (path: string) => boolean,
  known: ReadonlySet<string>,
): string[] {
  const found = pathsNamed(survey, (name, dir) => isSecret(child(dir, name)));
  const secrets = new Set(
    found.flatMap((path) => fileBehind(folder, path)).filter((path) => !known.has(path)),
  );
  if (secrets.size <= MAX_SECRETS) return [...secrets].sort();
  throw new RunError(
    "invalid",
    `${secrets.size} untracked files look secret, such as ${[...secrets][0]}, and at most ${MAX_SECRETS} can be hidden. Move them out of ${folder.root}, or add them to git.`,
  );
}

/** The secret files that `--reveal` does not name, by path or by glob. */
export function hiddenOf(
  folder: Folder,
  secrets: readonly string[],
  { reveal, emit }: { reveal: readonly string[]; emit: Emit },
): string[] {
  const revealed = reveal.flatMap((given) => {
    const path = pathBeneath(folder.root, resolve(folder.root, given));
    const exact = path ? [path, ...fileBehind(folder, path)] : [];
    const named = secrets.filter(
      (one) => exact.includes(one) || (path && picomatch.isMatch(one, path, { dot: true })),
    );
    if (named.length === 0)
      emit({ type: "notice", level: "warning", text: `--reveal ${given} names no hidden file.` });
    return named;
  });
  return secrets.filter((path) => !revealed.includes(path) && folder.stat(path));
}

/** A mount covers a file rather than its name, so it falls away if the host puts a new file in its place. */
export function watchHidden(folder: Folder, hidden: readonly string[]): () => void {
  const identity = (path: string): string | undefined => {
    const stats = folder.stat(path);
    // A new file may get an old one's number.
    return stats && `${stats.ino} ${stats.birthtimeMs}`;
  };
  const covered = hidden.map((path) => [path, identity(path)] as const);
  return () => {
    const exposed = covered.filter(([path, was]) => (identity(path) ?? was) !== was).map(([path]) => path);
    if (exposed.length === 0) return;
    throw new RunError(
      "error",
      `The run was stopped because ${listed(exposed)} was replaced, and so is no longer hidden. \`sandbox-agent resume\` hides it again and goes on.`,
    );
  };
}

function fileBehind(folder: Folder, path: string): string[] {
  if (!folder.stat(path)?.isSymbolicLink()) return [path];
  const real = orAbsent(() => realpathSync(resolve(folder.root, path)));
  const target = real && pathBeneath(folder.root, real);
  return target && folder.stat(target)?.isFile() ? [target] : [];
}
