import { budgetChart } from "../../report/chart.js";
import { type Html, html } from "../../report/html.js";
import { renderPage } from "../../report/page.js";
import { badge, callouts, card, figure, type Tone } from "../../report/parts.js";
import { numberCell, row, table } from "../../report/table.js";
import { cost, counted, time } from "../../text/format.js";
import { detailsOf, keyOf, OUTCOMES } from "./attempt-view.js";
import { type Change, type ComparedTask, type Comparison, rateOf, type Showing } from "./comparison.js";
import { caveats, rateCard, spendingOf } from "./headline.js";
import { type Results, slotsOf } from "./results.js";
import { differences } from "./set-up.js";
import type { Summary } from "./summary.js";

/** In the order of the table, so that what flipped comes first. */
const CHANGES: Record<Change, Tone> = { gained: "good", lost: "bad", "not comparable": "warn", same: "none" };

export interface Side {
  /** What the user calls it. */
  name: string;
  results: Results;
  summary: Summary;
}

export async function* comparisonPage(a: Side, b: Side, comparison: Comparison): AsyncGenerator<string> {
  const groups = Object.entries(CHANGES).map(([name, tone]) => {
    const tasks = comparison.tasks.filter(({ change }) => change === name);
    return { name, tone, tasks, count: tasks.length };
  });
  const warnings = Object.entries({ A: a, B: b }).flatMap(([side, { summary }]) =>
    caveats(summary).map((sentence) => `${side}: ${sentence}`),
  );
  const rates = [a, b].map(({ name, summary }, index) =>
    rateCard(
      html`<span class="key series-${index}">${"AB"[index]}: ${name}</span><small>${summary.model}</small>`,
      summary,
    ),
  );
  async function* details(): ReturnType<typeof detailsOf> {
    yield* detailsOf(a.results, "A");
    yield* detailsOf(b.results, "B");
  }
  yield* renderPage({
    kind: "comparison",
    title: `${a.name} → ${b.name}`,
    about: [...new Set([a.summary.source, b.summary.source]), counted(comparison.tasks.length, "task")],
    body: html`${callouts(warnings)}
<div class="pair">${rates}</div>
${headline(comparison)}
<div class="pair">${await chart(a, b)}${contrast(a, b)}</div>
${table({
  title: "Tasks",
  columns: [
    ...["Task", "A", "B", "Change", "Note"].map((name) => ({ name })),
    ...["Cost in A", "Cost in B"].map((name) => ({ name, numeric: true })),
  ],
  groups,
  rows: groups.flatMap(({ tasks }) => tasks.map(taskRow)),
})}`,
    details: details(),
  });
}

function headline({ gained, lost, comparable, difference, p_value }: Comparison): Html {
  const points =
    difference === null
      ? "–"
      : `${difference < 0 ? "−" : "+"}${Math.abs(difference * 100).toFixed(1)} points`;
  return html`<dl class="figures">${[
    figure("Difference", points, `over the ${counted(comparable, "task")} that both graded`),
    figure("Gained", gained.length, "tasks that B passes more often"),
    figure("Lost", lost.length, "tasks that A passes more often"),
    figure(
      "Sign test",
      p_value < 0.001 ? "p < 0.001" : `p = ${p_value.toFixed(3)}`,
      p_value < 0.05 ? "unlikely to be chance" : "this could be chance",
    ),
  ]}</dl>`;
}

async function chart(...sides: Side[]): Promise<Html> {
  const spending = spendingOf(...sides.map(({ summary }) => summary));
  const all: number[] = [];
  const series = [];
  for (const { results, summary } of sides) {
    const passes: number[] = [];
    for await (const { record } of slotsOf(results)) {
      if (record) all.push(spending.of(record));
      if (record?.verdict === "passed") passes.push(spending.of(record));
    }
    series.push({ passes, total: summary.attempts });
  }
  const note = "The share of all attempts that passed for no more than this.";
  return card("Pass rate within a budget", note, budgetChart(series, all, spending));
}

function contrast(first: Side, second: Side): Html {
  const both = (name: string, show: (summary: Summary) => string): Record<"name" | "a" | "b", string> => ({
    name,
    a: show(first.summary),
    b: show(second.summary),
  });
  const rows = [
    ...differences(first.results.manifest, second.results.manifest),
    both("cost of an attempt", ({ cost_usd }) => cost(cost_usd?.mean ?? null)),
    both("total cost", ({ cost_usd }) => cost(cost_usd?.total ?? null)),
    both("median turns", ({ turns }) => String(turns?.median ?? "–")),
    both("median time", ({ duration_ms }) => (duration_ms ? time(duration_ms.median) : "–")),
  ].map(({ name, a, b }) => html`<tr><td class="note">${name}</td><td>${a}</td><td>${b}</td></tr>`);
  return card(
    "Side by side",
    "The settings that differ, and what the attempts took.",
    html`<table class="contrast"><thead><tr><td></td><th class="key series-0">A</th><th class="key series-1">B</th></tr></thead><tbody>${rows}</tbody></table>`,
  );
}

function taskRow({ id, change, why, a, b }: ComparedTask): Html {
  return row(change, [
    html`<td class="name">${id}</td>`,
    marks(id, "A", a),
    marks(id, "B", b),
    html`<td>${badge(CHANGES[change], change)}</td><td class="reason">${why}</td>`,
    numberCell(a?.cost, cost),
    numberCell(b?.cost, cost),
  ]);
}

function marks(id: string, side: string, showing: Showing | undefined): Html {
  const links = showing?.outcomes.map((outcome, index) => {
    const link = outcome !== "not run" && html` href="#${keyOf({ id, attempt: index + 1 }, side)}"`;
    return html`<a class="mark ${OUTCOMES[outcome]}" title="${outcome}" aria-label="${side}: ${outcome}"${link}></a>`;
  });
  return html`<td data-value="${showing && rateOf(showing)}">${links}</td>`;
}
