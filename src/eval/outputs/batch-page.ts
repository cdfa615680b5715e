import { budgetChart, type Point, stripChart } from "../../report/chart.js";
import { type Html, html } from "../../report/html.js";
import { renderPage } from "../../report/page.js";
import { badge, callouts, card, facts, figure, moment, percent } from "../../report/parts.js";
import { tokensFigure } from "../../report/run.js";
import { numberCell, row, table } from "../../report/table.js";
import { brief, cost, counted, time } from "../../text/format.js";
import { detailsOf, keyOf, OUTCOMES, outcomeOf } from "./attempt-view.js";
import { caveats, outcomeCounts, rateCard, spendingOf } from "./headline.js";
import { type Results, slotsOf } from "./results.js";
import { setUpOf } from "./set-up.js";
import type { Summary } from "./summary.js";

const MAX_KS = 6;

export async function* batchPage(results: Results, summary: Summary): AsyncGenerator<string> {
  const { source, model, tasks, attempts_per_task: each, created_at } = summary;
  const columns = ["Cost", "Turns", "Time", "Files"].map((name) => ({ name, numeric: true }));
  yield* renderPage({
    kind: "batch",
    title: source,
    about: [model, counted(tasks, "task"), each > 1 && `${each} attempts each`, moment(created_at)],
    body: html`${callouts(caveats(summary))}
<div class="pair">${rateCard("Pass rate", summary)}${totals(summary)}</div>
${each > 1 && passAtK(summary)}
${summary.turns && (await charts(results, summary))}
${table({
  title: "Attempts",
  columns: [{ name: "Task" }, { name: "Verdict" }, { name: "Reason" }, ...columns],
  groups: outcomeCounts(summary),
  rows: rowsOf(results),
})}
${setUp(results, summary)}`,
    details: detailsOf(results),
  });
}

function totals({ cost_usd, discarded_cost_usd, turns, duration_ms, usage }: Summary): Html {
  const discarded = discarded_cost_usd > 0 ? ` · ${cost(discarded_cost_usd)} more on lost tries` : "";
  return html`<dl class="figures">${[
    figure(
      "Total cost",
      turns ? cost(cost_usd?.total ?? null) : "–",
      cost_usd && `${cost(cost_usd.mean)} an attempt${discarded}`,
    ),
    figure("Median turns", turns?.median ?? "–", turns && `${turns.max} at most`),
    figure(
      "Median time",
      duration_ms ? time(duration_ms.median) : "–",
      duration_ms && `${time(duration_ms.total)} in all`,
    ),
    tokensFigure(usage),
  ]}</dl>`;
}

function passAtK({ pass_at_k, attempts_per_task: each }: Summary): Html {
  const ks =
    each <= MAX_KS
      ? Object.keys(pass_at_k).map(Number)
      : [1, 2, 5, 10, 50].filter((k) => k < each).concat(each);
  return html`<dl class="figures">${ks.map((k) => figure(`pass@${k}`, percent(pass_at_k[k] ?? 0)))}</dl>`;
}

async function charts(results: Results, summary: Summary): Promise<Html> {
  const spending = spendingOf(summary);
  const points = { passed: [] as Point[], failed: [] as Point[], error: [] as Point[] };
  for await (const slot of slotsOf(results)) {
    const { id, record } = slot;
    if (record) points[record.verdict].push({ value: spending.of(record), label: id, key: keyOf(slot) });
  }
  const lanes = (["passed", "failed", "error"] as const)
    .filter((name) => name !== "error" || points.error.length > 0)
    .map((name) => ({ name, tone: OUTCOMES[name], points: points[name] }));
  const values = (some: Point[]): number[] => some.map(({ value }) => value);
  const series = { passes: values(points.passed), total: summary.attempts };
  return html`<div class="pair">${[
    card(
      `${spending.name} against outcome`,
      "Each dot is an attempt, and opens it.",
      stripChart(lanes, spending),
    ),
    card(
      "Pass rate within a budget",
      "The share of all attempts that passed for no more than this.",
      budgetChart([series], values(Object.values(points).flat()), spending),
    ),
  ]}</div>`;
}

async function* rowsOf(results: Results): AsyncGenerator<Html> {
  for await (const slot of slotsOf(results)) {
    const { id, attempt, record } = slot;
    const outcome = outcomeOf(slot);
    const name = html`${id}${results.manifest.attempts > 1 && html`<small> #${attempt}</small>`}`;
    const reason = brief(`${record?.status === "limit" ? "Hit a limit. " : ""}${record?.reason ?? ""}`, 300);
    yield row(outcome, [
      html`<td class="name">${record ? html`<a href="#${keyOf(slot)}">${name}</a>` : name}</td>`,
      html`<td>${badge(OUTCOMES[outcome], outcome)}</td>`,
      html`<td class="reason" title="${reason}">${reason}</td>`,
      numberCell(record?.cost_usd, cost),
      numberCell(record?.turns, String),
      numberCell(record?.duration_ms, time),
      numberCell(record?.changed_files.length, String),
    ]);
  }
}

function setUp({ manifest }: Results, summary: Summary): Html {
  const images = Object.entries(summary.images).map(([name, ids]) => [name, ids.join(" ")] as const);
  return card("Set-up", "What it takes to repeat this batch. summary.json has the same.", [
    facts([...setUpOf(manifest)]),
    images.length > 0 &&
      html`<details><summary>${counted(images.length, "image")}</summary>${facts(images)}</details>`,
  ]);
}
