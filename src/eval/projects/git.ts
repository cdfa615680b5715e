import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { RunError } from "../../agent/errors.js";
import { findGit } from "../../workspace/git.js";

const DEADLINE_MS = 3_600_000;
const MAX_OUTPUT = 512 * 2 ** 20;

/** With these, git runs nothing that a repository names, so one that another user owns is safe to read. */
export const INERT = [
  "safe.directory=*",
  "core.fsmonitor=false",
  `core.hooksPath=${devNull}`,
  "core.autocrlf=false",
  "core.logAllRefUpdates=false",
  "gc.auto=0",
  "maintenance.auto=false",
].flatMap((setting) => ["-c", setting]);

/** What a hook that called us would have set, and that would point git at another repository. */
const LOCAL =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|PREFIX)$/;

export function isUrl(repo: string): boolean {
  return /^((https?|ssh|git|file):\/\/|\w[\w.-]*@[\w.-]+:)/i.test(repo);
}

export function withoutCredentials(text: string): string {
  return text.replace(/(https?:\/\/?)[^\s/]*@/gi, "$1");
}

/** Runs git with the user's own configuration, since a clone may need their credentials. */
export function git(cwd: string, args: readonly string[], signal: AbortSignal, stdin = ""): Promise<string> {
  const inherited = Object.entries(process.env).filter(([name]) => !LOCAL.test(name));
  const env = {
    ...Object.fromEntries(inherited),
    GIT_TERMINAL_PROMPT: "0",
    GIT_LFS_SKIP_SMUDGE: "1",
    GIT_LITERAL_PATHSPECS: "1",
  };
  const options = { cwd, env, signal, timeout: DEADLINE_MS, maxBuffer: MAX_OUTPUT };
  return new Promise((resolve, reject) => {
    const child = execFile(findGit(), [...INERT, ...args], options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      if (signal.aborted) return reject(signal.reason);
      const said = stderr.trim().slice(-1000) || error.message;
      reject(new RunError("error", `git ${args[0]} failed: ${withoutCredentials(said)}`));
    });
    child.stdin?.on("error", () => {}).end(stdin);
  });
}

/** The commit that `ref` names, if it names one. */
export function commitOf(dir: string, ref: string, signal: AbortSignal): Promise<string | undefined> {
  return git(dir, ["rev-parse", "--verify", "--quiet", `${ref}^{commit}`], signal).then(
    (commit) => commit.trim(),
    () => (signal.aborted ? Promise.reject(signal.reason) : undefined),
  );
}
