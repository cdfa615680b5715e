import { CALL_VARIABLE } from "./lane-scripts.js";
import { sh } from "./quote.js";

/**
 * Freezes a call's session and descendants until no more turn up, then kills them. That part uses only
 * builtins, so it works when the process limit is used up. A daemon that left both is known by its environment.
 */
const KILL = `exec 2>/dev/null
found=" $1 " call=$2 more=1
kill -s STOP -- "-$1" || kill -STOP "-$1"; kill -STOP "$1"
while [ "$more" ]; do
  more=
  for file in /proc/[0-9]*/stat; do
    read -r line <"$file" || continue
    pid=\${line%% *}
    case $found in *" $pid "*) continue ;; esac
    set -- \${line##*) }
    case $found in *" $2 "* | *" $4 "*) kill -STOP "$pid"; found="$found$pid "; more=1 ;; esac
  done
done
kill -9 $found
for round in 1 2 3; do
  files=$(grep -l "${CALL_VARIABLE}=$call" /proc/[0-9]*/environ)
  [ "$files" ] || break
  for file in $files; do pid=\${file#/proc/}; kill -9 "\${pid%/*}"; done
done`;

export function killTree(pid: number, callId: string): string[] {
  return sh(KILL, String(pid), callId);
}
