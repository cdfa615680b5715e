import * as z from "zod";
import { type ToolCall, toolResultSchema } from "./conversation.js";
import { messageOf, RunError } from "./errors.js";
import type { ToolSpec } from "./model.js";
import type { AgentTool, CallContext, ToolOutput } from "./tool.js";
import { parseInput } from "./tool-input.js";

export interface Outcome extends ToolOutput {
  /** The call never reached a tool: its name or its input was wrong. */
  invalid?: boolean;
}

/** Runs just before a tool that may change something. It returns a reason to refuse the call, or nothing. */
export type Gate = (name: string, input: unknown, signal: AbortSignal) => Promise<string | undefined>;

export interface Toolbox {
  readonly specs: ToolSpec[];
  /** Rejects only when the run must end. Every other failure is an outcome for the model to correct. */
  dispatch(call: ToolCall, context: CallContext): Promise<Outcome>;
}

/** A custom tool may be plain JavaScript, and a value of the wrong type would spoil the journal and every request. */
const outputSchema = z.object({
  text: z.string(),
  isError: z.coerce.boolean().optional(),
  image: toolResultSchema.shape.image,
  diff: z.string().optional(),
});

export function checkToolNames(tools: readonly { name: string }[]): void {
  const seen = new Set<string>();
  for (const { name } of tools) {
    if (!/^[\w-]{1,64}$/.test(name)) {
      throw new RunError("invalid", `The tool name "${name}" must be 1 to 64 letters, digits, _ or -.`);
    }
    if (seen.has(name)) throw new RunError("invalid", `Two tools are named "${name}". Rename one.`);
    seen.add(name);
  }
}

export function createToolbox<Env>(tools: readonly AgentTool<Env>[], env: Env, gate?: Gate): Toolbox {
  checkToolNames(tools);
  const byName = new Map(tools.map((tool) => [tool.name, tool]));
  return {
    specs: tools.map(specOf),
    async dispatch(call, context) {
      const tool = byName.get(call.name);
      if (!tool)
        return invalid(`There is no tool "${call.name}". Use one of: ${[...byName.keys()].join(", ")}.`);
      const parsed = parseInput(tool.schema, call.input);
      if (!parsed.ok) return invalid(`Invalid input for ${tool.name}:\n${parsed.problems}`);
      const { signal } = context;
      if (gate && !tool.readOnly) {
        const refusal = await untilAborted(gate(tool.name, parsed.input, signal), signal);
        signal.throwIfAborted();
        if (refusal) return { text: refusal, isError: true };
      }
      try {
        const output = await untilAborted(tool.run(parsed.input, { ...env, ...context }), signal);
        const checked = outputSchema.safeParse(typeof output === "string" ? { text: output } : output);
        if (checked.success) return checked.data;
        throw new Error(
          `${tool.name} ran, but its code is wrong: it must return a string or { text, isError }.`,
        );
      } catch (error) {
        signal.throwIfAborted();
        return { text: messageOf(error), isError: true };
      }
    },
  };
}

function specOf<Env>({ name, description, schema, jsonSchema }: AgentTool<Env>): ToolSpec {
  const { $schema: _, ...input_schema } = jsonSchema ?? z.toJSONSchema(schema, { io: "input" });
  return { name, description, input_schema };
}

function invalid(text: string): Outcome {
  return { text, isError: true, invalid: true };
}

const CLEAN_UP_MS = 5000;

/** A tool or a gate gets a moment to clean up after an abort, but one that ignores its signal cannot hold the run. */
function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const giveUp = (): void => {
      timer = setTimeout(() => reject(signal.reason), CLEAN_UP_MS);
    };
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp, { once: true });
    void Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => {
        clearTimeout(timer);
        signal.removeEventListener("abort", giveUp);
      });
  });
}
