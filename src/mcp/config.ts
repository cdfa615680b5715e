import { createReadStream } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { dirname, resolve, sep } from "node:path";
import { type ParseError, parse } from "jsonc-parser";
import { messageOf, RunError } from "../agent/errors.js";
import { type McpServer, mcpServersSchema } from "../config/mcp.js";
import { parseValue, type Settings } from "../config/settings.js";
import { readText } from "../config/text.js";

const MAX_MB = 1;

/** Folds the `--mcp-config` files into `mcpServers`. Of two servers with one name, the later is kept. */
export async function withMcpFiles(settings: Settings, repo: string): Promise<Settings> {
  let servers = settings.mcpServers;
  for (const path of settings.mcpConfig) servers = { ...servers, ...serversIn(await read(path, repo), path) };
  return { ...settings, mcpConfig: [], mcpServers: parseValue(mcpServersSchema, servers, "mcpServers") };
}

async function read(path: string, repo: string): Promise<string> {
  try {
    const real = await realpath(path);
    if (!(await stat(real)).isFile()) throw new Error("it is not a file");
    // An earlier run could have linked it to another client's file, tokens and all.
    if (!real.startsWith(repo + sep) && (await passesThrough(resolve(path), repo))) {
      throw new Error("it is a link that leads out of the project. Name the file itself");
    }
    return await readText(createReadStream(real), path, MAX_MB);
  } catch (error) {
    if (error instanceof RunError) throw error;
    const missing = (error as NodeJS.ErrnoException).code === "ENOENT";
    const why = missing ? "there is no such file" : messageOf(error);
    throw new RunError("invalid", `Cannot read --mcp-config ${path}: ${why}.`);
  }
}

async function passesThrough(path: string, folder: string): Promise<boolean> {
  const parent = dirname(path);
  if (parent === path) return false;
  return (await realpath(parent)) === folder || passesThrough(parent, folder);
}

function serversIn(text: string, path: string): Record<string, McpServer> {
  const errors: ParseError[] = [];
  let file: { mcpServers?: unknown; servers?: unknown } | null | undefined;
  try {
    file = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  } catch {
    throw new RunError("invalid", `${path}: the values are nested too deeply.`);
  }
  if (errors[0]) {
    const line = text.slice(0, errors[0].offset).split("\n").length;
    throw new RunError("invalid", `${path}, line ${line}: this is not valid JSON. Comments are allowed.`);
  }
  // VS Code's name for it is "servers".
  const servers = file?.mcpServers ?? file?.servers;
  if (servers === undefined) {
    const example = '{ "mcpServers": { "NAME": { "command": "…" } } }';
    throw new RunError("invalid", `${path} has no "mcpServers". Write it as ${example}.`);
  }
  return parseValue(mcpServersSchema, servers, `${path}: mcpServers`);
}
