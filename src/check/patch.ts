import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, posix } from "node:path";
import type { Sandbox } from "../sandbox/sandbox.js";
import { GitRefused, git as hostGit } from "../workspace/git.js";
import { type Entry, readEntries, replaceEntries } from "./entries.js";

/** The patch is malformed, or does not fit the files. Nothing was changed. */
export class PatchRejected extends Error {}

const APPLY = ["apply", "--cached", "--whitespace=nowarn"];

type Git = (args: string[], stdin?: Uint8Array | string) => Promise<Buffer>;

/**
 * Applies a patch to a sandbox's workspace, byte for byte. The files that it names are patched in a scratch
 * index on the host, so the image needs no git, and no attribute or setting of the project plays a part.
 */
export async function applyPatch(sandbox: Sandbox, patch: Uint8Array, signal?: AbortSignal): Promise<void> {
  if (Buffer.from(patch).toString("latin1").trim() === "") return;
  await inScratch(async (git) => {
    const before = await readEntries(sandbox, await pathsOf(git, patch), signal);
    await stage(git, before);
    await git(APPLY, patch);
    await replaceEntries(sandbox, before, await staged(git), signal);
  });
}

/** Rejects with `PatchRejected` unless the patch fits these files. */
export function checkPatch(files: readonly Entry[], patch: Uint8Array): Promise<void> {
  return inScratch(async (git) => {
    await stage(git, files);
    await git(APPLY, patch);
  });
}

async function inScratch(use: (git: Git) => Promise<void>): Promise<void> {
  const dir = await mkdtemp(join(tmpdir(), "sandbox-agent-patch-"));
  try {
    const git = gitIn(dir);
    await git(["init", "--quiet", "--bare", "--template="]);
    await use(git);
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}

async function pathsOf(git: Git, patch: Uint8Array): Promise<string[]> {
  // Git lists only the new name of a renamed file, so the reversed patch gives the old one.
  const lists = await Promise.all(
    [[], ["-R"]].map((way) => git(["apply", "--numstat", "-z", ...way], patch)),
  );
  const rows = Buffer.concat(lists).toString().split("\0").slice(0, -1);
  const paths = [...new Set(rows.map((row) => row.replace(/^\S+\t\S+\t/, "")))];
  const outside = paths.find((path) => posix.isAbsolute(path) || /(^|\/)(\.\.?|\.git)(\/|$)/i.test(path));
  if (outside !== undefined) throw new PatchRejected(`${outside} is not a path in the project.`);
  return paths;
}

async function stage(git: Git, entries: readonly Entry[]): Promise<void> {
  const files = entries.flatMap(({ path, mode, content }) => {
    const quoted = path.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
    return [Buffer.from(`M ${mode} inline "${quoted}"\ndata ${content.length}\n`), content];
  });
  const header = Buffer.from("commit refs/before\ncommitter - <> 0 +0000\ndata 0\n");
  await git(["fast-import", "--quiet"], Buffer.concat([header, ...files]));
  await git(["read-tree", "refs/before"]);
}

async function staged(git: Git): Promise<Entry[]> {
  const listing = (await git(["ls-files", "--stage", "-z"])).toString();
  const rows = [...listing.matchAll(/(100644|100755|120000) (\w+) 0\t([^\0]+)\0/g)];
  const blobs = await git(["cat-file", "--batch=%(objectsize)"], rows.map((row) => `${row[2]}\n`).join(""));
  let at = 0;
  return rows.map(([, mode, , path = ""]) => {
    const start = blobs.indexOf("\n", at) + 1;
    const end = start + Number(blobs.toString("latin1", at, start));
    at = end + 1;
    return { path, mode: mode as Entry["mode"], content: blobs.subarray(start, end) };
  });
}

function gitIn(gitDir: string): Git {
  return (args, input) =>
    hostGit(args, { gitDir, input }).catch((error: unknown) => {
      throw args[0] === "apply" && error instanceof GitRefused ? new PatchRejected(error.said) : error;
    });
}
