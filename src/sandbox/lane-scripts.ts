import { printNote } from "./markers.js";
import { quote } from "./quote.js";

/** Every process of a call inherits this, which lets a timeout find one that has left the call's tree. */
export const CALL_VARIABLE = "SANDBOX_AGENT_CALL";

/** Whatever a call leaves running is adopted by init, and so appears here. */
const ORPHANS = "/proc/1/task/1/children";

/** Only the marker lets a shell read on, so input that a command left unread ends the lane instead of being run. */
const awaitMarker = (marker: string): string => `read -r _l && [ "$_l" = ${marker} ] && unset _l`;

/**
 * Each round is an `sh` with a session and a pipe of its own, started before its first command is known.
 * "exit" says that the round is over. "free" follows once no child holds the pipe.
 */
export const LANE = [
  "read -r _m; _s=; command -v setsid >/dev/null && _s=setsid;",
  `while ${awaitMarker('"$_m"')}; do`,
  `{ (exec $_s sh 2>&1); ${printNote('"$_m"', '"exit $?"')}; } 2>/dev/null | cat;`,
  `${printNote('"$_m"', "free")}; done`,
].join(" ");

export interface Invocation {
  id: string;
  argv: readonly string[];
  cwd: string;
  stdin?: Uint8Array;
}

/** Lets a new round begin, or the present one go on, and has it say which process it is. */
export function armScript(marker: string): string {
  return `${marker}\n${printNote(quote(marker), '"ready $$"')}\n`;
}

/**
 * A call that leaves nothing running says "done" and keeps the round, which spares the next call three programs.
 * Any other ends the round, as does every call where the kernel does not list orphans.
 * It is one compound command, so that the shell has read all of it before any payload follows.
 */
export function callScript({ id, argv, cwd, stdin }: Invocation, marker: string): string {
  const word = quote(marker);
  const run = commandLine(argv);
  const fed = stdin?.length
    ? `${printNote(word, "stdin")}; head -c ${stdin.length} | { ${run}; }`
    : `exec </dev/null; ${run}`;
  const guard = stdin?.length ? awaitMarker(word) : "true";
  return `{ _sa_before=unknown _sa_after=; read -r _sa_before 2>/dev/null <${ORPHANS}
(export ${CALL_VARIABLE}=${id}; cd ${quote(cwd)} || exit 126; ${fed})
_sa_exit=$?; read -r _sa_after 2>/dev/null <${ORPHANS}
[ "$_sa_before" = "$_sa_after" ] && ${printNote(word, '"done $_sa_exit"')} && ${guard} || exit $_sa_exit; }\n`;
}

function commandLine(argv: readonly string[]): string {
  const [program, flag, script, name = "sh", ...args] = argv;
  // A subshell of the round is as good as a fresh `sh`. It saves a program and lifts the limit on an argument's size.
  return program === "sh" && flag === "-c" && script !== undefined && name === "sh"
    ? `set -- ${args.map(quote).join(" ")}; eval ${quote(script)}`
    : `exec ${argv.map(quote).join(" ")}`;
}
