import type { Tool } from "@modelcontextprotocol/client";
import * as z from "zod";
import { clipLine } from "../agent/clip.js";
import { messageOf } from "../agent/errors.js";
import type { Watch } from "../backend/watch.js";
import type { Settings } from "../config/settings.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import type { Shell } from "../sandbox/shell.js";
import { type BuiltinTool, builtinTool } from "../tools/tool.js";
import { Connection } from "./connection.js";
import { shellVariables } from "./launch.js";
import { toolName } from "./names.js";
import { outputFrom } from "./result.js";
import { portableSchema } from "./schema.js";
import { SandboxTransport } from "./transport.js";

/** With the built-in tools, this stays under OpenAI's 128. */
const MAX_TOOLS = 100;
/** Of all the definitions together, which are sent with every request. */
const MAX_CHARACTERS = 200_000;
const MAX_DESCRIPTION = 4000;
const MAX_NAMED = 5;
const MAX_WARNING = 5000;

export interface PluginOptions extends Watch {
  settings: Pick<Settings, "mcpServers" | "commandTimeout">;
  sandbox: Sandbox;
  shell: Shell;
}

export interface Plugins {
  readonly tools: readonly BuiltinTool[];
  close(): Promise<void>;
}

interface Started {
  name: string;
  connection: Connection;
  listed: Tool[];
}

/** Starts the servers together. One that fails is a warning, and the run goes on without it. */
export async function startPlugins({
  settings,
  sandbox,
  shell,
  signal,
  emit,
}: PluginOptions): Promise<Plugins> {
  const warn = (name: string, text: string): void =>
    emit({ type: "notice", level: "warning", text: clipLine(`${titleOf(name)} ${text}`, MAX_WARNING) });
  const servers = Object.entries(settings.mcpServers).filter(([, { disabled }]) => !disabled);
  if (servers.length > 0) emit({ type: "progress", step: "Starting the MCP servers" });
  const place = { root: sandbox.root, variables: await shellVariables(shell, signal) };

  const started = await Promise.all(
    servers.map(async ([name, server]): Promise<Started> => {
      const connection = new Connection(
        () => new SandboxTransport(sandbox, server, place),
        settings.commandTimeout,
      );
      try {
        const all = await connection.start(signal);
        const wanted = server.tools?.includes("*") ? undefined : server.tools;
        const missing = wanted?.filter((tool) => !all.some((one) => one.name === tool)) ?? [];
        if (missing.length > 0) warn(name, `has no tool named ${some(missing)}.`);
        return { name, connection, listed: all.filter((tool) => wanted?.includes(tool.name) ?? true) };
      } catch (error) {
        if (!signal.aborted) warn(name, `is left out: it ${messageOf(error)}`);
        return { name, connection, listed: [] };
      }
    }),
  );
  async function close(): Promise<void> {
    await Promise.all(started.map(({ connection }) => connection.close()));
  }
  if (signal.aborted) await close();
  signal.throwIfAborted();
  return { tools: toolsOf(started, warn), close };
}

/** In the order of the config, however the servers raced, so that the prompt is the same on every run. */
function toolsOf(servers: readonly Started[], warn: (name: string, text: string) => void): BuiltinTool[] {
  const tools: BuiltinTool[] = [];
  const names = new Set<string>();
  let room = MAX_CHARACTERS;
  for (const server of servers) {
    const leftOut: string[] = [];
    for (const listed of server.listed) {
      try {
        if (tools.length === MAX_TOOLS)
          throw new Error(`over the limit of ${MAX_TOOLS} tools; choose with "tools"`);
        const tool = toolOf(server, listed, toolName(server.name, listed.name, names));
        const size = tool.description.length + JSON.stringify(tool.jsonSchema).length;
        if (size > room) throw new Error('no room for its definition; choose with "tools"');
        room -= size;
        names.add(tool.name);
        tools.push(tool);
      } catch (error) {
        leftOut.push(`${clipLine(listed.name, 64)} (${messageOf(error)})`);
      }
    }
    if (leftOut.length > 0) warn(server.name, `has tools that are left out: ${some(leftOut)}.`);
  }
  return tools;
}

/** Never `readOnly`, whatever the server says of it: that would skip the checkpoint and the approval. */
function toolOf({ name: server, connection }: Started, listed: Tool, name: string): BuiltinTool {
  return builtinTool({
    name,
    description: clipLine(listed.description?.trim() || listed.name, MAX_DESCRIPTION).toWellFormed(),
    schema: z.record(z.string(), z.unknown()),
    jsonSchema: portableSchema(listed.inputSchema),
    async run(input, { commandTimeout, signal }) {
      const result = await connection
        .call(listed.name, input, commandTimeout, signal)
        .catch((error: unknown) => {
          throw new Error(`${titleOf(server)} ${messageOf(error)}`, { cause: error });
        });
      return outputFrom(result);
    },
  });
}

function titleOf(server: string): string {
  return `The MCP server "${clipLine(server, 64)}"`;
}

function some(items: readonly string[]): string {
  const more = items.length > MAX_NAMED ? ` and ${items.length - MAX_NAMED} more` : "";
  return items.slice(0, MAX_NAMED).join(", ") + more;
}
