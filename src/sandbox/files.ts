import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { inWorkspace } from "./lanes.js";
import { sh } from "./quote.js";
import type { ExecResult, Sandbox } from "./sandbox.js";

const MAX_PATH = 4096;
const MAX_INLINE = 32 * 1024;

/** The exit statuses with which the scripts here, and the tools' own, refuse a path. */
const PROBLEMS: Record<number, string> = {
  90: "does not exist",
  91: "is a folder, not a file",
  92: "is not a regular file (it is a device, pipe or socket)",
  93: "cannot be read: permission denied",
  94: "cannot be written: it is read-only",
  95: "is not a folder",
};

/** Here and below, the C locale spares each program from loading another. */
const READ = `export LC_ALL=C
[ -e "$1" ] || exit 90; [ -d "$1" ] && exit 91; [ -f "$1" ] || exit 92; [ -r "$1" ] || exit 93
[ "$3" = 1 ] && exec head -c "$2" <"$1"
tail -n "+$3" <"$1" 2>/dev/null | head -c "$2"`;

/**
 * Finds the file behind `$1` and where to stage it. `fail` undoes however much of write `$2` was done.
 * Links are followed one by one, since BusyBox's `readlink -f` misplaces the target of a dangling one.
 */
const PREPARE = `export LC_ALL=C; file=$1 hops=0
while [ -L "$file" ]; do
  [ $((hops += 1)) -le 40 ] && link=$(readlink "$file" && echo .) || exit 90
  case $link in /*) file=\${link%??} ;; *) file=\${file%/*}/\${link%??} ;; esac
done
dir=\${file%/*}/ old=
if [ -e "$file" ]; then
  [ -d "$file" ] && exit 91; [ -f "$file" ] || exit 92; [ -w "$file" ] || exit 94
  old=1; [ -w "$dir" ] || { dir=/tmp/; old=shared; }
fi
new=$dir.sandbox-agent-$2.tmp
fail() {
  rm -f "$new"
  [ -e "$new.begun" ] && ! cat "$new.old" >"$file" && { echo "the old content is in $new.old"; exit 1; }
  rm -f "$new.begun" "$new.old"; exit 1
}`;

/**
 * The new content is staged whole and then renamed, so a full disk or a kill leaves the old content. Where a
 * rename would lose something (a hard link, another owner), the file is backed up and written in place.
 * `$4` is the umask from `readToChange`, if any, and `$5` the content, if it is not on stdin.
 */
const WRITE = `${PREPARE}
size=$3 mask=$4
[ -d "$dir" ] || mkdir -p "$dir" || exit 1
[ -w "$dir" ] || exit 94
[ "$old" ] && umask "\${mask:-77}"
if [ $# = 5 ]; then printf %s "$5"; else cat; fi >"$new" || { echo "the disk may be full"; fail; }
if [ $# = 5 ] && [ "$mask" ] && [ "$old" = 1 ] && [ -O "$file" ] && [ -G "$file" ] && [ -G "$new" ]; then
  mv -f "$new" "$file" || fail; exit 0
fi
set -- $(exec stat -c '%s %a %h:%u:%g' "$new" \${old:+"$file"})
[ "$1" = "$size" ] || { echo "the content arrived incomplete"; fail; }
if [ ! "$old" ]; then mv -f "$new" "$file" || fail; echo created; exit 0; fi
if [ "$old" = 1 ] && [ "$3" = "$6" ]; then
  { [ "$2" = "$5" ] || chmod "$5" "$new"; } && mv -f "$new" "$file" || fail; exit 0
fi
cat "$file" >"$new.old" && true >"$new.begun" && cat "$new" >"$file" || fail
exec rm -f "$new.begun" "$new" "$new.old"`;

const STAT = `LC_ALL=C exec stat -L -c '%h %a' "$1"`;

const UNDO = `${PREPARE}
fail`;

type Files = Pick<Sandbox, "root" | "exec">;

export interface ReadOptions {
  maxBytes: number;
  /** Counted from 1. */
  fromLine?: number;
  signal?: AbortSignal;
}

export async function readFile(
  sandbox: Files,
  path: string,
  { maxBytes, fromLine = 1, signal }: ReadOptions,
): Promise<{ bytes: Buffer; truncated: boolean }> {
  const argv = sh(READ, resolvePath(sandbox, path), String(maxBytes + 1), String(fromLine));
  const output = outputOf(await sandbox.exec(argv, { cwd: "/", signal }), path, "read");
  return { bytes: output.subarray(0, maxBytes), truncated: output.length > maxBytes };
}

export interface Original {
  bytes: Buffer;
  truncated: boolean;
  /** The umask that gives a new file the same mode, if that is 644 or 664 and the file has no other link. */
  umask?: string;
}

/** Reads a file and meanwhile, on another lane, finds out what `writeFile` would have to ask. */
export async function readToChange(sandbox: Files, path: string, options: ReadOptions): Promise<Original> {
  const argv = sh(STAT, resolvePath(sandbox, path));
  const [read, { output }] = await Promise.all([
    readFile(sandbox, path, options),
    sandbox.exec(argv, { cwd: "/", signal: options.signal }),
  ]);
  // Only the usual modes: a default ACL overrides a umask, and must not open up a private file.
  const mode = /^1 (6[46]4)\n$/.exec(output.toString())?.[1];
  return { ...read, umask: mode && (0o777 - Number.parseInt(mode, 8)).toString(8) };
}

/** Takes no signal: a write is brief, and is better finished than undone. */
export async function writeFile(
  sandbox: Files,
  path: string,
  bytes: Uint8Array,
  { umask = "" }: Pick<Original, "umask"> = {},
): Promise<{ created: boolean }> {
  if (/(^|\/)\.{0,2}$/.test(path)) throw new Error(`${path} ${PROBLEMS[91]}.`);
  // Short text travels with the script, which saves a round trip and three processes.
  const inline = bytes.length <= MAX_INLINE && !bytes.includes(0) && isUtf8(bytes);
  const content = inline ? [Buffer.from(bytes).toString()] : [];
  const which = [resolvePath(sandbox, path), randomUUID()];
  const argv = sh(WRITE, ...which, String(bytes.length), umask, ...content);
  const written = await sandbox.exec(argv, { cwd: "/", stdin: inline ? undefined : bytes });
  // It was killed, so it could not tidy up.
  if (written.exitCode > 128) await sandbox.exec(sh(UNDO, ...which), { cwd: "/" });
  return { created: outputOf(written, path, "write").includes("created") };
}

export function resolvePath(sandbox: Pick<Sandbox, "root">, path: string): string {
  if (path.length > MAX_PATH) throw new Error(`A path may have at most ${MAX_PATH} characters.`);
  if (/^~(\/|$)/.test(path)) throw new Error("~ is not expanded in a path. Give an absolute one.");
  return inWorkspace(sandbox.root, path);
}

/** The output of a script that worked on `path`, or an error that says why it did not. */
export function outputOf({ exitCode, timedOut, output }: ExecResult, path: string, verb: string): Buffer {
  if (timedOut) throw new Error(`Could not ${verb} ${path}: it took too long.`);
  if (exitCode === 0) return output;
  const problem = PROBLEMS[exitCode];
  if (problem) throw new Error(`${path} ${problem}.`);
  const said = output.subarray(-500).toString().trim();
  throw new Error(`Could not ${verb} ${path}: ${said || `exit code ${exitCode}`}`);
}
