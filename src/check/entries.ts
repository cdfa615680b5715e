import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import { RunError } from "../agent/errors.js";
import { sh } from "../sandbox/quote.js";
import type { ExecResult, Sandbox } from "../sandbox/sandbox.js";

/** A file or a link, as git sees it. */
export interface Entry {
  path: string;
  mode: "100644" | "100755" | "120000";
  content: Buffer;
}

/** For each path, a line with its mode and size and then its content; or an empty line if it is no file. */
const READ = `for f; do f=./$f
  if [ -L "$f" ]; then to=$(readlink "$f" && echo .); to=\${to%??}
    echo 120000 $(printf %s "$to" | wc -c); printf %s "$to"
  elif [ -f "$f" ]; then
    case $(stat -c %A "$f") in ???[xs]*) mode=100755;; *) mode=100644;; esac
    echo $mode $(wc -c <"$f"); cat "$f" || exit
  else echo; fi
done`;

/** Like git, it removes the folders that it leaves empty. */
const REMOVE = `for f; do
  rm -f "./$f" || exit
  while [ "\${f%/*}" != "$f" ] && f=\${f%/*} && rmdir "./$f" 2>/dev/null; do :; done
done`;

/** Those of the paths that are files or links in the workspace. */
export async function readEntries(
  sandbox: Sandbox,
  paths: readonly string[],
  signal?: AbortSignal,
): Promise<Entry[]> {
  const output = outputOf(await sandbox.exec(sh(READ, ...paths), { signal }), "read");
  const entries: Entry[] = [];
  let at = 0;
  for (const path of paths) {
    const start = output.indexOf("\n", at) + 1;
    const [, mode, size = 0] =
      /^(100644|100755|120000) (\d+)\n/.exec(output.toString("latin1", at, start)) ?? [];
    at = start + Number(size);
    if (mode) entries.push({ path, mode: mode as Entry["mode"], content: output.subarray(start, at) });
  }
  // What lies beyond a link belongs to another path.
  const links = entries.filter(({ mode }) => mode === "120000");
  return entries.filter(({ path }) => !links.some((link) => path.startsWith(`${link.path}/`)));
}

export async function replaceEntries(
  sandbox: Sandbox,
  before: readonly Entry[],
  after: readonly Entry[],
  signal?: AbortSignal,
): Promise<void> {
  const staying = new Set(after.map(({ path }) => path));
  const gone = before.map(({ path }) => path).filter((path) => !staying.has(path));
  if (gone.length > 0) outputOf(await sandbox.exec(sh(REMOVE, ...gone), { signal }), "remove");
  if (after.length === 0) return;

  const archive = pack();
  for (const { path, mode, content } of after) {
    if (mode === "120000") archive.entry({ name: path, type: "symlink", linkname: content.toString() });
    else archive.entry({ name: path, mode: mode === "100755" ? 0o755 : 0o644 }, content);
  }
  archive.finalize();
  const stdin = await buffer(archive);
  // With the sandbox's own time, so that a build tool sees that they changed.
  outputOf(await sandbox.exec(["tar", "-xomf", "-"], { stdin, signal }), "write");
}

function outputOf({ exitCode, output }: ExecResult, verb: string): Buffer {
  if (exitCode === 0) return output;
  const said = output.subarray(-500).toString().trim() || `exit code ${exitCode}`;
  throw new RunError("error", `Could not ${verb} the patch's files in the sandbox: ${said}`);
}
