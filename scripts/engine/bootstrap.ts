import {
  chmodSync,
  copyFileSync,
  createReadStream,
  existsSync,
  mkdirSync,
  mkdtempSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Engine } from "../../src/docker/engine.js";
import { readProgress } from "../../src/docker/progress.js";
import { install, run } from "./system.js";

/** Stands in for the official Debian image where nothing can be pulled, under a name that cannot be taken for it. */
export const STAND_IN = "sandbox-agent-test/base:trixie";

const LOCAL_CERTIFICATES = "/usr/local/share/ca-certificates";

export async function bootstrapDebian(engine: Engine, name: string, signal: AbortSignal): Promise<void> {
  await install({ mmdebstrap: "mmdebstrap", "debian-archive-keyring": null }, signal);
  // If this machine needs a CA of its own, or its mirror's dates overlooked, then so does a build on it.
  const aptOptions = (await run(["apt-config", "dump"])).match(/^Acquire::Check-.*/gm) ?? [];
  const certificates = [
    `sync-in ${LOCAL_CERTIFICATES} ${LOCAL_CERTIFICATES}`,
    'chroot "$1" update-ca-certificates',
  ];
  await importArchive(engine, name, signal, (archive) =>
    run(
      [
        "mmdebstrap",
        "--variant=minbase",
        "--include=ca-certificates",
        "--dpkgopt=force-unsafe-io",
        ...["doc", "man", "locale"].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
        ...aptOptions.map((option) => `--aptopt=${option}`),
        ...(existsSync(LOCAL_CERTIFICATES) ? certificates : []).map((hook) => `--customize-hook=${hook}`),
        "trixie",
        archive,
      ],
      signal,
    ),
  );
}

export async function bootstrapBusybox(engine: Engine, name: string, signal: AbortSignal): Promise<void> {
  await install({ "busybox-static": null }, signal);
  await importArchive(engine, name, signal, async (archive) => {
    const root = `${archive}.root`;
    for (const folder of ["bin", "etc", "root", "tmp", "usr/bin"])
      mkdirSync(join(root, folder), { recursive: true });
    copyFileSync("/bin/busybox", join(root, "bin/busybox"));
    for (const applet of (await run(["/bin/busybox", "--list"])).trim().split("\n")) {
      if (applet !== "busybox") symlinkSync("busybox", join(root, "bin", applet));
    }
    symlinkSync("/bin/busybox", join(root, "usr/bin/env"));
    writeFileSync(join(root, "etc/passwd"), "root:x:0:0:root:/root:/bin/sh\n");
    writeFileSync(join(root, "etc/group"), "root:x:0:\n");
    chmodSync(join(root, "tmp"), 0o1777);
    await run([
      "tar",
      "--create",
      "--owner=0",
      "--group=0",
      "--mode=a+rX",
      "--file",
      archive,
      "--directory",
      root,
      ".",
    ]);
  });
}

async function importArchive(
  engine: Engine,
  name: string,
  signal: AbortSignal,
  write: (archive: string) => Promise<unknown>,
): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "sandbox-agent-image-"));
  try {
    const archive = join(folder, "root.tar");
    await write(archive);
    const changes = ['CMD ["sh"]', "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"];
    await readProgress(
      () => engine.docker.importImage(createReadStream(archive), { repo: name, changes }),
      signal,
      () => {},
    );
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
