import type { Emit } from "../agent/events.js";
import type { Redactor } from "../agent/redactor.js";
import type { AgentTool } from "../agent/tool.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import type { Shell } from "../sandbox/shell.js";

/** What a tool from outside the package can count on. */
interface PublicEnv {
  sandbox: Pick<Sandbox, "root" | "exec">;
}

/** What the built-in tools share. */
export interface ToolEnv extends PublicEnv {
  sandbox: Sandbox;
  shell: Shell;
  emit: Emit;
  /** Results are redacted anyway. A tool that cuts text redacts it first, so that no cut splits a secret. */
  redactor: Redactor;
  /** In seconds. */
  commandTimeout: number;
}

export type Tool<Input = unknown> = AgentTool<PublicEnv, Input>;
export type BuiltinTool<Input = unknown> = AgentTool<ToolEnv, Input>;

/** Infers the type of `run`'s input from the schema. */
export function defineTool<Input>(tool: Tool<Input>): Tool<Input> {
  return tool;
}

export function builtinTool<Input>(tool: BuiltinTool<Input>): BuiltinTool<Input> {
  return tool;
}
