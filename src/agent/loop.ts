import type { Agent } from "./agent.js";
import { runCalls, skipCalls } from "./calls.js";
import { askWithinWindow } from "./context.js";
import { callsOf, textOf } from "./conversation.js";
import { RunError } from "./errors.js";
import { type Budget, Stalls } from "./limits.js";

const CUT_OFF = "Your reply was cut off at the output limit. Continue in smaller steps.";

/** Takes turns until the model answers, and returns the answer. Any other ending is thrown. */
export async function runLoop(agent: Agent, budget: Budget, signal: AbortSignal): Promise<string> {
  const stalls = new Stalls();
  for (;;) {
    const reply = await askWithinWindow(agent, budget, signal);
    const calls = callsOf(reply.content);
    switch (reply.stop_reason) {
      case "tool_use":
        if (calls.length === 0) return textOf(reply.content);
        stalls.afterCalls(calls, await runCalls(agent, calls, signal));
        break;
      case "end_turn":
      case "stop_sequence":
        skipCalls(agent, "the reply ended without asking for its calls to be run");
        return textOf(reply.content);
      case "max_tokens":
        // Cut JSON can parse into input that looks whole, so none of this reply's calls is safe to run.
        skipCalls(agent, "the reply was cut off, so this input may be incomplete");
        agent.emit({ type: "message", from: "orchestrator", text: CUT_OFF });
        stalls.repeat("ran past its output limit");
        break;
      case "pause_turn":
        skipCalls(agent, "the reply was paused");
        break;
      case "schema_enforcement_failed":
        stalls.repeat("wrote a reply that failed its schema");
        break;
      case "refusal":
        throw new RunError("refused", `The model refused. ${reply.stop_details ?? ""}`.trim());
      default:
        throw new RunError("error", `The model stopped for an unknown reason: "${reply.stop_reason}".`);
    }
  }
}
