import type { Watch } from "../backend/watch.js";
import type { Settings } from "../config/settings.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import type { Shell } from "../sandbox/shell.js";
import type { BuiltinTool } from "../tools/tool.js";

export interface PluginOptions extends Watch {
  settings: Pick<Settings, "mcpServers" | "mcpConfig" | "commandTimeout">;
  sandbox: Sandbox;
  shell: Shell;
}

export interface Plugins {
  readonly tools: readonly BuiltinTool[];
  close(): Promise<void>;
}

export async function startPlugins(_options: PluginOptions): Promise<Plugins> {
  return { tools: [], close: async () => {} };
}
