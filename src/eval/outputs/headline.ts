import { type Measure, shareBar } from "../../report/chart.js";
import { type Content, type Html, html } from "../../report/html.js";
import { percent, type Tone } from "../../report/parts.js";
import { cost, counted, time } from "../../text/format.js";
import type { Attempt } from "../records.js";
import { OUTCOMES, type Outcome } from "./attempt-view.js";
import type { Summary } from "./summary.js";

export function outcomeCounts(summary: Summary): { name: Outcome; tone: Tone; count: number }[] {
  const counts = {
    passed: summary.passed,
    failed: summary.failed,
    error: summary.errors,
    "not run": summary.not_run,
  };
  return (Object.keys(OUTCOMES) as Outcome[]).map((name) => ({
    name,
    tone: OUTCOMES[name],
    count: counts[name],
  }));
}

export function rateSentence({ passed, attempts, pass_rate, pass_rate_interval }: Summary): string {
  const interval = pass_rate_interval.map(percent).join(" to ");
  return `${passed} of ${counted(attempts, "attempt")} passed: ${percent(pass_rate)} (95% interval ${interval}).`;
}

export function rateCard(title: Content, summary: Summary): Html {
  const counts = outcomeCounts(summary);
  const [low, high] = summary.pass_rate_interval;
  const legend = counts
    .filter(({ count }) => count > 0)
    .map(
      ({ name, tone, count }) =>
        html`<span class="key ${tone}"><b>${count}</b> ${name === "error" && count > 1 ? "errors" : name}</span>`,
    );
  return html`<section class="card rate"><h2>${title}</h2>
<p><span class="value">${percent(summary.pass_rate)}</span> <span class="note">95% interval ${percent(low)} to ${percent(high)}</span></p>
${shareBar(counts, [low, high])}<p class="legend">${legend}</p></section>`;
}

/** What a reader must know before quoting the pass rate. */
export function caveats(summary: Summary): string[] {
  const { errors, not_run, missing_shards: missing, graded_pass_rate, shard, tasks, selection } = summary;
  const part = `These figures cover ${tasks} of ${counted(selection.count, "task")}.`;
  const ungraded = [
    errors > 0 && `${counted(errors, "attempt")} ended in an error`,
    not_run > 0 && `${counted(not_run, "attempt")} did not run`,
  ].filter(Boolean);
  const graded = graded_pass_rate === null ? "" : ` Of those graded, ${percent(graded_pass_rate)} passed.`;
  const changed = Object.keys(summary.images).filter((name) => summary.images[name]?.length !== 1);
  return [
    shard && shard.count > 1 && `This is shard ${shard.index}/${shard.count} alone. ${part}`,
    missing.length > 0 &&
      `Missing ${missing.length > 1 ? "shards" : "shard"}: ${missing.join(", ")}. ${part}`,
    ungraded.length > 0 && `${ungraded.join(" and ")}, which counts as not passing.${graded}`,
    changed.length > 0 && `Not every attempt had the same build of ${changed.slice(0, 3).join(", ")}.`,
  ].filter((sentence) => typeof sentence === "string");
}

export interface Spending extends Measure {
  name: string;
  of(attempt: Attempt): number;
}

const COST: Spending = {
  name: "Cost",
  of: ({ cost_usd }) => cost_usd ?? 0,
  format: (usd) => (usd >= 1 && Number.isInteger(usd) ? `$${usd}` : cost(usd).replace(/(\.\d\d\d)0$/, "$1")),
  marks: [1e-4, 0.001, 0.01, 0.1, 1, 10, 100].flatMap((power) => [power, 2 * power, 5 * power]),
};

const TIME: Spending = {
  name: "Time",
  of: ({ duration_ms }) => duration_ms,
  format: (ms) => time(ms).replace(/\.0(?=s)| 0[ms]$/, ""),
  marks: [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200].map(
    (seconds) => seconds * 1000,
  ),
};

/** What the charts plot: cost, or time where a batch was free or its price is unknown. */
export function spendingOf(...summaries: Summary[]): Spending {
  return summaries.every(({ cost_usd }) => cost_usd?.total) ? COST : TIME;
}
