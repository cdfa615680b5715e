import type { Agent } from "../agent/agent.js";
import { skipCalls } from "../agent/calls.js";
import type { Emit } from "../agent/events.js";
import type { History } from "../agent/history.js";
import { Budget } from "../agent/limits.js";
import { runLoop } from "../agent/loop.js";
import type { Model } from "../agent/model.js";
import { systemPrompt } from "../agent/prompt.js";
import type { Redactor } from "../agent/redactor.js";
import { createToolbox, type Gate, type Toolbox } from "../agent/toolbox.js";
import type { Settings } from "../config/settings.js";
import type { Plugins } from "../mcp/plugins.js";
import { BUILTIN_TOOLS } from "../tools/index.js";
import type { Tool } from "../tools/tool.js";
import { readInstructions } from "./instructions.js";
import type { Station } from "./station.js";

export interface SessionParts {
  runId: string;
  /** The run's own folder. */
  dir: string;
  settings: Settings;
  station: Station;
  history: History;
  redactor: Redactor;
  emit: Emit;
  /** Aborts when the user stops the run or its sandbox is lost, but not at a limit. */
  signal: AbortSignal;
  budget: Budget;
  model(): Promise<Model>;
  tools: readonly Tool[];
  approve: Gate;
}

export interface WorkOptions {
  from?: "user" | "orchestrator";
  /** Stops this piece of work, and leaves the session usable. */
  signal?: AbortSignal;
}

/** One conversation in one sandbox. */
export class Session {
  private agent: Promise<Agent> | undefined;
  private plugins: Plugins | undefined;

  constructor(readonly parts: SessionParts) {}

  /** Says `text` to the model and runs the loop. Gives the answer; any other ending is thrown. */
  async work(text: string, { from = "user", signal: stop }: WorkOptions = {}): Promise<string> {
    const { budget, emit } = this.parts;
    const signal = AbortSignal.any([this.parts.signal, budget.signal, ...(stop ? [stop] : [])]);
    const agent = await this.ready();
    emit({ type: "message", from, text });
    return runLoop(agent, budget, signal);
  }

  /** The limits count afresh from now. */
  renewBudget(): void {
    this.parts.budget.close();
    this.parts.budget = new Budget(this.parts.settings, this.parts.history);
  }

  /** The model, its tools and its prompt are set up when first needed, since a check may pass without them. */
  ready(): Promise<Agent> {
    this.agent ??= this.assemble();
    return this.agent;
  }

  async close(): Promise<void> {
    this.parts.budget.close();
    await this.plugins?.close();
  }

  private async assemble(): Promise<Agent> {
    const { station, history, redactor, emit } = this.parts;
    const { sandbox, workspace, facts } = station;
    const [model, toolbox, instructions] = await Promise.all([
      this.parts.model(),
      this.toolbox(),
      history.prompt ? undefined : readInstructions(sandbox, this.parts),
    ]);
    const agent: Agent = {
      model,
      toolbox,
      history,
      redactor,
      emit,
      changedFiles: async () => (await workspace.changes()).map(({ path }) => path),
      afterCalls: (turn) => workspace.afterTools(turn),
    };
    skipCalls(agent, "the run was stopped");
    // A resumed conversation keeps its prompt if it can, and with it its thinking and its cache.
    if (JSON.stringify(history.prompt?.tools) !== JSON.stringify(toolbox.specs)) {
      const system =
        history.prompt?.system ?? systemPrompt({ root: sandbox.root, environment: facts, instructions });
      emit({ type: "prompt", system, tools: toolbox.specs });
    }
    return agent;
  }

  private async toolbox(): Promise<Toolbox> {
    const { settings, station, redactor, emit, signal, approve } = this.parts;
    const { sandbox, shell, workspace, network } = station;
    if (Object.keys(settings.mcpServers).length > 0) {
      const [{ startPlugins }] = await Promise.all([import("../mcp/plugins.js"), station.online()]);
      this.plugins = await startPlugins({ settings, sandbox, shell, signal, emit });
    }
    const toolbox = createToolbox(
      [...BUILTIN_TOOLS, ...(this.plugins?.tools ?? []), ...this.parts.tools],
      { sandbox, shell, emit, redactor, commandTimeout: settings.commandTimeout },
      async (...call) => {
        const refusal = await approve(...call);
        if (!refusal) await Promise.all([workspace.beforeTools(), station.online()]);
        return refusal;
      },
    );
    return {
      specs: toolbox.specs,
      async dispatch(call, context) {
        workspace.checkHidden();
        const outcome = await toolbox.dispatch(call, context);
        const notes = network.takeNotes().map((note) => `[${note}]`);
        return { ...outcome, text: [outcome.text, ...notes].join("\n") };
      },
    };
  }
}
