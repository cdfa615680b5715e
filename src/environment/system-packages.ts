import { RunError } from "../agent/errors.js";
import type { Image } from "../backend/images.js";
import { quote } from "../sandbox/quote.js";
import { Shell } from "../sandbox/shell.js";
import { type Cache, nameOf } from "./cache.js";
import type { ChosenImage } from "./image.js";
import type { EnvironmentOptions } from "./options.js";
import { runStep } from "./step.js";

/** What dpkg needs to give files their owners and modes, and apt to download as another user. */
const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETFCAP", "SETGID", "SETUID"];

/** Installs as root, in a sandbox that has none of the project, and gives the image that results. */
export async function withSystemPackages(
  { image: base, trusted }: ChosenImage,
  cache: Cache,
  options: EnvironmentOptions,
): Promise<Image> {
  const { settings, signal } = options;
  const packages = [...new Set(settings.systemPackage)].sort();
  const name = nameOf("packages", base.id, packages);
  let entry = await cache.find(name);
  if (!entry) {
    await cache.takeTurn(name);
    entry = await cache.find(name);
  }
  try {
    if (entry) return entry.image;
    if (settings.network === "none") {
      throw new RunError(
        "invalid",
        "--system-package needs a network the first time. Leave out --network none.",
      );
    }
    const sandbox = await options.launch(
      {
        image: base.name,
        user: { uid: 0, gid: 0 },
        capabilities: CAPABILITIES,
      },
      trusted,
    );
    try {
      await runStep(await Shell.start(sandbox, signal), script(packages), {
        ...options,
        title: `Installing ${packages.join(", ")}`,
        name: "Installing the system packages",
        advice: "Check the names given to --system-package, or build an image with --dockerfile.",
      });
      return await cache.save({ names: [name], family: name, sandbox });
    } finally {
      await sandbox.close();
    }
  } finally {
    await cache.endTurn();
  }
}

function script(packages: string[]): string {
  return `command -v apt-get >/dev/null || { echo "The image has no apt-get."; exit 127; }
export HOME=/root
apt-get update && apt-get install -y --no-install-recommends ${packages.map(quote).join(" ")} &&
apt-get clean && rm -rf /var/lib/apt/lists/*`;
}
