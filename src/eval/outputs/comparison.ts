import { type Outcome, outcomeOf } from "./attempt-view.js";
import { type Results, slotsOf } from "./results.js";
import { signTest, sum } from "./statistics.js";

export type Change = "gained" | "lost" | "not comparable" | "same";

/** How a task went in one batch. */
export interface Showing {
  digest: string;
  outcomes: Outcome[];
  /** The mean of its attempts that ran, if that is known. */
  cost: number | null;
}

export interface ComparedTask {
  id: string;
  change: Change;
  /** Why it is not comparable. */
  why?: string;
  a?: Showing;
  b?: Showing;
}

export interface Comparison {
  tasks: ComparedTask[];
  /** Ids, by how their task did in the second batch. */
  gained: string[];
  lost: string[];
  /** How many tasks both batches graded in full. The next two are of those alone. */
  comparable: number;
  /** The second batch's pass rate less the first's. */
  difference: number | null;
  p_value: number;
}

export async function compare(first: Results, second: Results): Promise<Comparison> {
  const [inA, inB] = [await showingsOf(first), await showingsOf(second)];
  const shifts: number[] = [];
  const tasks = [...new Set([...inA.keys(), ...inB.keys()])].map((id): ComparedTask => {
    const [a, b] = [inA.get(id), inB.get(id)];
    const apart = (why: string): ComparedTask => ({ id, a, b, change: "not comparable", why });
    if (!a || !b) return apart(`Only ${a ? "A" : "B"} has it.`);
    if (a.digest !== b.digest) return apart("The task itself changed.");
    // An error says nothing about the agent, so it flips nothing.
    if (![...a.outcomes, ...b.outcomes].every((outcome) => outcome === "passed" || outcome === "failed")) {
      return apart("An attempt was not graded.");
    }
    const shift = rateOf(b) - rateOf(a);
    shifts.push(shift);
    return { id, a, b, change: shift === 0 ? "same" : shift > 0 ? "gained" : "lost" };
  });
  const idsOf = (change: Change): string[] =>
    tasks.filter((task) => task.change === change).map(({ id }) => id);
  const [gained, lost] = [idsOf("gained"), idsOf("lost")];
  return {
    tasks,
    gained,
    lost,
    comparable: shifts.length,
    difference: shifts.length > 0 ? sum(shifts) / shifts.length : null,
    p_value: signTest(gained.length, lost.length),
  };
}

export function rateOf({ outcomes }: Showing): number {
  return outcomes.filter((outcome) => outcome === "passed").length / outcomes.length;
}

async function showingsOf(results: Results): Promise<Map<string, Showing>> {
  const tasks = new Map(
    results.manifest.tasks.map(({ id, digest }) => [
      id,
      { digest, outcomes: [] as Outcome[], costs: [] as number[] },
    ]),
  );
  for await (const slot of slotsOf(results)) {
    tasks.get(slot.id)?.outcomes.push(outcomeOf(slot));
    if (slot.record) tasks.get(slot.id)?.costs.push(slot.record.cost_usd ?? Number.NaN);
  }
  return new Map(
    [...tasks].map(([id, { costs, ...showing }]) => {
      const mean = sum(costs) / costs.length;
      return [id, { ...showing, cost: Number.isNaN(mean) ? null : mean }];
    }),
  );
}
