import { clip } from "../agent/clip.js";
import { riskOf } from "../agent/risk.js";
import type { Gate } from "../agent/toolbox.js";
import type { Settings } from "../config/settings.js";
import type { Station } from "./station.js";

/** Puts a yes-or-no question to the user. */
export type Ask = (question: string, signal: AbortSignal) => Promise<boolean>;

export function approvalGate(
  mode: Settings["approve"],
  ask: Ask | undefined,
  { sandbox, shell }: Station,
): Gate {
  function concern(name: string, input: unknown): string | undefined {
    const { command, cwd } = input as { command: string; cwd?: string };
    const atRoot = [sandbox.root, ".", "./", ""].includes(cwd ?? shell.cwd);
    const risk = name === "bash" ? riskOf(command, sandbox.root, atRoot) : undefined;
    return risk ?? (mode === "always" ? "may change something" : undefined);
  }
  return async (name, input, signal) => {
    const why = mode === "never" ? undefined : concern(name, input);
    if (!why) return undefined;
    if (!ask) {
      return `This call was not run: it ${why}, so it needs the user's approval, and there is no terminal to ask on. Do without it, or tell the user, who can allow it with --approve never.`;
    }
    const question = `This ${name} call ${why}:\n${clip(described(input), 4000)}\nAllow it?`;
    if (await approves(ask, question, signal)) return undefined;
    signal.throwIfAborted();
    return `This call was not run: it ${why}, and the user did not approve it. Do not try another way to the same end.`;
  };
}

/** With `never`, nobody is asked, and so a host that is not on the list stays out of reach. */
export function hostApproval(
  mode: Settings["approve"],
  ask: Ask | undefined,
  signal: AbortSignal,
): ((host: string, withdrawn?: AbortSignal) => Promise<boolean>) | undefined {
  if (!ask || mode === "never") return undefined;
  return (host, withdrawn) =>
    approves(
      ask,
      `The sandbox wants to reach ${host}, which is not on the list. Allow it for this run?`,
      withdrawn ? AbortSignal.any([signal, withdrawn]) : signal,
    );
}

/** A caller in plain JavaScript may hand back what was typed, and "no" is truthy. */
async function approves(ask: Ask, question: string, signal: AbortSignal): Promise<boolean> {
  const answer: unknown = await ask(question, signal);
  return answer === true;
}

function described(input: unknown): string {
  return Object.entries(input ?? {})
    .map(([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`)
    .join("\n")
    .replace(/^/gm, "  ");
}
