import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { getNodeValue, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { messageOf, RunError } from "../agent/errors.js";
import { KEYS, type Key, OPTIONS } from "./options.js";
import { didYouMean } from "./suggest.js";
import { readText } from "./text.js";

export const CONFIG_VERSION = 1;
const MAX_MB = 1;

/** A value from a flag, a variable or a file, not yet checked, and what to call it in a message. */
export interface Entry {
  key: Key;
  value: unknown;
  name: string;
}

/** A missing file has no entries. An untrusted one may have been written by the sandbox. */
export async function readConfig(path: string, { trusted }: { trusted: boolean }): Promise<Entry[]> {
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const flags = constants.O_RDONLY | constants.O_NONBLOCK | (trusted ? 0 : constants.O_NOFOLLOW);
  const file = await open(path, flags).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return undefined;
    const why =
      error.code === "ELOOP" ? "it is a symbolic link. Put the file itself there" : messageOf(error);
    throw new RunError("invalid", `Cannot read ${path}: ${why}.`);
  });
  if (!file) return [];
  try {
    if (!(await file.stat()).isFile()) throw new RunError("invalid", `${path} is not a file. Remove it.`);
    return parseConfig(await readText(file.createReadStream({ autoClose: false }), path, MAX_MB), path);
  } finally {
    await file.close();
  }
}

export function parseConfig(text: string, path: string): Entry[] {
  const where = (offset: number): string => `${path}, line ${text.slice(0, offset).split("\n").length}`;
  const invalid = (offset: number, message: string): RunError =>
    new RunError("invalid", `${where(offset)}: ${message}`);

  const errors: ParseError[] = [];
  let root: ReturnType<typeof parseTree>;
  try {
    root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  } catch {
    throw invalid(0, "the values are nested too deeply.");
  }
  if (errors[0]) {
    const fault = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
    throw invalid(errors[0].offset, `${fault.toLowerCase()}. The file is JSON, with comments allowed.`);
  }
  if (!root) return [];
  if (root.type !== "object") throw invalid(root.offset, 'expected an object, such as { "maxTurns": 50 }.');

  const properties = (root.children ?? []).map(({ children: [name, value] = [], offset }) => ({
    key: String(name?.value),
    node: value,
    offset,
  }));
  // First, since a later format's keys would only confuse.
  const version = properties.find(({ key }) => key === "version");
  if (version && String(version.node?.value) !== String(CONFIG_VERSION)) {
    const advice = "Correct the version, or update sandbox-agent.";
    throw invalid(version.offset, `this release reads version ${CONFIG_VERSION} of the format. ${advice}`);
  }

  const entries: Entry[] = [];
  for (const { key, node, offset } of properties) {
    if (key === "version" || key === "$schema" || !node) continue;
    if (!isKey(key)) {
      const known = KEYS.filter((name) => !OPTIONS[name].once);
      throw invalid(
        offset,
        `there is no setting ${JSON.stringify(key.slice(0, 60))}.${didYouMean(key, known)}`,
      );
    }
    if (OPTIONS[key].once) throw invalid(offset, `${key} belongs to one run. Give it as a flag.`);
    if (entries.some((entry) => entry.key === key)) throw invalid(offset, `${key} is set twice. Keep one.`);
    entries.push({ key, value: getNodeValue(node), name: `${where(offset)}: ${key}` });
  }
  return entries.filter(({ value }) => value !== null);
}

function isKey(name: string): name is Key {
  return Object.hasOwn(OPTIONS, name);
}
