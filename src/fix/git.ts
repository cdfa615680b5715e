import { devNull } from "node:os";
import { git, unlessRefused } from "../workspace/git.js";

/** What names the user, and finds their configuration. */
const PASSED =
  /^(HOME|USERPROFILE|XDG_CONFIG_HOME|TZ|EMAIL|GIT_(AUTHOR|COMMITTER)_\w+|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))$/;

export interface UserGit {
  /** Gives its output without the last newline. */
  (args: readonly string[], options?: { input?: Uint8Array | string; index?: string }): Promise<string>;
}

/** Git in the user's own repository, with every program that its configuration names switched off. */
export async function userGit(dir: string): Promise<UserGit> {
  const settings: [string, string][] = [
    ["core.hooksPath", devNull],
    ["core.fsmonitor", "false"],
    ["core.splitIndex", "false"],
  ];
  const run: UserGit = async (args, { input, index } = {}) => {
    const env = {
      GIT_DIR: undefined,
      GIT_CONFIG_NOSYSTEM: undefined,
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED.test(name))),
      GIT_INDEX_FILE: index,
    };
    const options = settings.flatMap(([name, value]) => ["-c", `${name}=${value}`]);
    return (await git(["-C", dir, ...options, ...args], { input, env })).toString().replace(/\n$/, "");
  };
  const named = async (pattern: string): Promise<string[]> => {
    const names = await run(["config", "--name-only", "--get-regexp", pattern]).catch(unlessRefused);
    return names ? names.split("\n") : [];
  };
  // Even plumbing runs a filter, when it writes an index and doubts a file's time.
  for (const name of await named(String.raw`^filter\..*\.(clean|smudge|process|required)$`))
    settings.push([name, ""]);
  for (const name of await named(String.raw`^hook\..*\.event$`)) settings.push([name, ""]);
  if (!(await run(["var", "GIT_COMMITTER_IDENT"]).catch(unlessRefused))) {
    settings.push(["user.name", "sandbox-agent"], ["user.email", "sandbox-agent@localhost"]);
  }
  return run;
}
