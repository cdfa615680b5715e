import { FALLBACK_HOME } from "./sandbox.js";

/** A script that gives the user `$1` and the group `$2` a name in the folder `etc`, unless they have one. */
export function addAccount(etc: string): string {
  return `grep -q "^[^:]*:[^:]*:$1:" ${etc}/passwd || echo "sandbox:x:$1:$2::${FALLBACK_HOME}:/bin/sh" >>${etc}/passwd
grep -q "^[^:]*:[^:]*:$2:" ${etc}/group || echo "sandbox:x:$2:" >>${etc}/group`;
}
