import { randomBytes } from "node:crypto";
import { access, constants, mkdir, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { messageOf, RunError, type Status } from "../agent/errors.js";

export type Content = string | Uint8Array | AsyncIterable<string>;

/** A reader sees the old content or the new, and a link at `path` is replaced rather than followed. */
export async function writeAtomically(path: string, content: Content, mode?: number): Promise<void> {
  const staged = join(dirname(path), `.${randomBytes(6).toString("hex")}.tmp`);
  try {
    await writeFile(staged, content, { flag: "wx", mode });
    await rename(staged, path);
  } catch (error) {
    await rm(staged, { force: true });
    throw error;
  }
}

/**
 * Checks, before any work, that a flag's file can be written, and gives the function that writes it.
 * It may be in the workspace, so a link that the sandbox puts in its way is never followed.
 */
export async function outputFile(given: string, flag: string): Promise<(content: Content) => Promise<void>> {
  const failure = (status: Status) => (cause: unknown) => {
    throw new RunError(status, `Cannot write ${given}: ${messageOf(cause)}. Give ${flag} another path.`, {
      cause,
    });
  };
  const path = resolve(given);
  // Such as /dev/stdout, or a shell's process substitution.
  if (/^\/dev\/(std(out|err)|null|fd\/\d+)$/.test(path)) {
    return (content) => writeFile(path, content, { flag: "a" }).catch(failure("error"));
  }
  async function prepare(): Promise<string> {
    if ((await stat(path).catch(() => undefined))?.isDirectory()) throw new Error("it is a folder");
    await mkdir(dirname(path), { recursive: true });
    await access(dirname(path), constants.W_OK);
    return realpath(dirname(path));
  }
  const dir = await prepare().catch(failure("invalid"));
  async function write(content: Content): Promise<void> {
    if ((await realpath(dir)) !== dir) throw new Error("its folder became a link during the run");
    await writeAtomically(join(dir, basename(path)), content);
  }
  return (content) => write(content).catch(failure("error"));
}
