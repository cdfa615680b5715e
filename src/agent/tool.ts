import type { z } from "zod";
import type { ToolResult } from "./conversation.js";

export interface ToolOutput {
  /** What the model reads. */
  text: string;
  isError?: boolean;
  image?: ToolResult["image"];
  /** Unified-diff hunks, shown to people only. */
  diff?: string;
}

export interface CallContext {
  signal: AbortSignal;
  /** Shows output to the user while the call runs. */
  onOutput: (text: string) => void;
}

/** `Env` is whatever the tools of one agent share, such as a sandbox. The loop never looks inside it. */
export interface AgentTool<Env, Input = unknown> {
  name: string;
  description: string;
  schema: z.ZodType<Input>;
  /** What the model is shown, when that is not derived from `schema`. */
  jsonSchema?: Record<string, unknown>;
  /** A tool that changes nothing needs neither a checkpoint nor approval. */
  readOnly?: boolean;
  /** Whatever this throws becomes an error result for the model to read. */
  run(input: Input, context: Env & CallContext): Promise<ToolOutput | string>;
}
