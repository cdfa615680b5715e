import { RunError } from "../../agent/errors.js";
import { sh } from "../../sandbox/quote.js";
import type { Sandbox } from "../../sandbox/sandbox.js";

const TOOLS = "/usr/local/lib/sandbox-agent/dpkg";

/**
 * Root has no capabilities here, so it can neither become apt's user, enter that user's folders nor give a
 * file away. Apt is told to stay root, and a package's files stay root's: the tools above are on dpkg's path alone.
 * An account can be added only once the shadow files are of root's group, since their copies must match them.
 */
const ADAPT = `set -e
[ -w /etc/apt/apt.conf.d ] || exit 0
for dir in /var/lib/apt/lists/partial /var/lib/apt/lists/auxfiles /var/cache/apt/archives/partial; do
  if rmdir $dir 2>/dev/null; then mkdir $dir; fi
done
mkdir -p ${TOOLS}
cd ${TOOLS}
for tool in chown chgrp; do printf '#!/bin/sh\\n/bin/%s "$@" 2>/dev/null || :\\n' $tool >$tool; done
printf '#!/bin/sh\\nchgrp -f 0 /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- || :\\n' >own-accounts
chmod 755 chown chgrp own-accounts
cat >/etc/apt/apt.conf.d/99sandbox-agent <<EOF
APT::Sandbox::User "root";
DPkg::Options:: "--force-not-root";
DPkg::Path "${TOOLS}:/usr/sbin:/usr/bin:/sbin:/bin";
DPkg::Pre-Invoke:: "${TOOLS}/own-accounts";
EOF`;

/** Lets `apt-get install` work, as most Harbor tasks' tests and solutions expect. */
export async function adaptApt(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
  const { exitCode, output } = await sandbox.exec(sh(ADAPT), { cwd: "/", signal });
  if (exitCode === 0) return;
  throw new RunError("error", `Cannot set up apt in the image: ${output.subarray(-500).toString().trim()}`);
}
