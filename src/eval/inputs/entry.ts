import { ZodError } from "zod";
import { messageOf, RunError } from "../../agent/errors.js";
import type { Task } from "../task.js";

const MAX_SHOWN = 20;

/** A task as its list has it. */
export interface Entry {
  task: Task;
  /** The file and line, for messages. */
  where: string;
  /** Changes when the task does, and not when its list is moved or saved another way. */
  digest: string;
  /** The files and folders of this machine that would give the answer away. */
  hidden: string[];
  /** Why it cannot run here. That is a fault only if the task is chosen. */
  unsupported?: string;
  /** Whether its tests ask for more network than they will have. */
  testsCutOff?: boolean;
}

/** Gathers what is wrong with a list, so that one look shows it all. */
export class Problems {
  private readonly found: string[] = [];

  add(where: string, problem: unknown): void {
    const messages =
      problem instanceof ZodError
        ? problem.issues.map(({ path, message }) => `${path.join(".")} ${message}.`)
        : [messageOf(problem)];
    for (const message of messages) this.found.push(`${where}: ${message}`);
  }

  /** Gives what `work` gives, or notes why it failed. */
  async try<Value>(where: string, work: () => Promise<Value> | Value): Promise<Value | undefined> {
    try {
      return await work();
    } catch (error) {
      if (error instanceof RunError && error.status !== "invalid") throw error;
      this.add(where, error);
      return undefined;
    }
  }

  throwIfAny(): void {
    const { length } = this.found;
    if (length === 0) return;
    const lines = this.found.slice(0, MAX_SHOWN);
    if (length > MAX_SHOWN) lines.push(`and ${length - MAX_SHOWN} more.`);
    if (length > 1) lines.unshift(`The tasks have ${length} problems, so nothing was run.`);
    throw new RunError("invalid", lines.join("\n  "));
  }
}
