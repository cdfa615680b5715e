import { join, relative } from "node:path";
import type { RunEvent } from "../../agent/events.js";
import type { Observer } from "../../eval/batch.js";
import { costOf } from "../../eval/costs.js";
import type { Summary } from "../../eval/outputs/index.js";
import type { Attempt, Manifest } from "../../eval/records.js";
import type { Slot, Standing } from "../../eval/resume.js";
import { percent } from "../../report/parts.js";
import { brief, clipped, cost, counted, time } from "../../text/format.js";
import { plain } from "../../text/safe.js";
import type { Output } from "../output.js";
import type { Colours } from "./screen.js";

const MAX_ROWS = 10;
const MAX_NAME = 44;
const BAR = 24;
const MARKS = { passed: ["green", "✓"], failed: ["red", "✗"], error: ["yellow", "!"] } as const;

/** A line for each attempt as it ends and, on a terminal, the running ones and the totals beneath. */
export class BatchDisplay implements Observer {
  readonly #running = new Map<Slot, { doing: string; since: number }>();
  readonly #said = new Set<string>();
  readonly #counts = { passed: 0, failed: 0, error: 0 };
  #total = 0;
  #numbered = false;
  #width = 0;
  #spent: number | null = 0;
  #shared = "";
  /** Of this process alone, for the time left. */
  #pace = { since: 0, done: 0 };

  constructor(private readonly output: Pick<Output, "err" | "json" | "report">) {}

  began({ source, model, tasks, attempts, shard }: Manifest, { passed, failed, spent }: Standing): void {
    const { err } = this.output;
    const { bold, dim } = err.colours;
    Object.assign(this.#counts, { passed, failed });
    this.#total = tasks.length * attempts;
    this.#numbered = attempts > 1;
    this.#spent = spent;
    this.#pace.since = Date.now();
    this.#width = tasks.reduce(
      (most, { id }) => Math.max(most, this.#name({ id, attempt: attempts }).length),
      0,
    );
    const facts = [
      counted(tasks.length, "task") + (attempts > 1 ? ` × ${attempts} attempts` : ""),
      ...(shard ? [`shard ${shard.index}/${shard.count}`] : []),
      model,
      ...(passed + failed > 0 ? [`${passed + failed} graded already`] : []),
    ];
    err.print(`${bold(`▸ ${plain(source)}`)} ${dim(plain(`· ${facts.join(" · ")}`))}`);
    this.#show();
  }

  /** Every attempt may have the same thing to say, so each is said once. */
  readonly emit = (event: RunEvent): void => {
    const { err, json } = this.output;
    const { dim, yellow } = err.colours;
    if (event.type === "progress") this.#shared = event.detail ?? event.step;
    if (event.type !== "notice" && event.type !== "progress") return;
    const text = event.type === "notice" ? event.text : event.step;
    if (this.#said.has(text)) return;
    this.#said.add(text);
    if (json && event.type === "notice") this.output.report(event);
    err.print(
      event.type === "notice" && event.level === "warning"
        ? `${yellow("!")} ${plain(text)}`
        : dim(`  ${plain(text)}`),
    );
    if (this.#total > 0) this.#show();
  };

  started(slot: Slot): void {
    this.#running.set(slot, { doing: "", since: Date.now() });
  }

  heard(slot: Slot, event: RunEvent | { type: "grading" }): void {
    if (event.type === "notice" && event.level === "warning") this.emit(event);
    const billed = event.type === "grading" ? 0 : costOf(event);
    this.#spent = this.#spent === null || billed === null ? null : this.#spent + billed;
    const row = this.#running.get(slot);
    if (row) row.doing = activityOf(event) ?? row.doing;
  }

  ended(slot: Slot, record: Attempt | undefined): void {
    this.#running.delete(slot);
    if (!record) return;
    const { err, json } = this.output;
    const { colours } = err;
    const { verdict, status, turns, reason } = record;
    this.#counts[verdict] += 1;
    this.#pace.done += 1;
    if (json) this.output.report({ type: "attempt", ...record });
    const [colour, mark] = MARKS[verdict];
    const figures = [
      time(record.duration_ms),
      ...(turns > 0 ? [counted(turns, "turn"), cost(record.cost_usd)] : []),
      ...(status === "limit" ? ["at a limit"] : status === "refused" ? ["refused"] : []),
      ...(verdict === "failed" ? [brief(plain(reason), 100)] : []),
    ];
    const count = err.isLive
      ? ""
      : colours.dim(`${String(this.#done).padStart(String(this.#total).length)}/${this.#total} `);
    err.print(
      `${count}${colours[colour](mark)} ${this.#name(slot).padEnd(this.#width)}  ${colours.dim(figures.join(" · "))}`,
      ...(verdict === "error" ? [`    ${brief(plain(reason), 400)}`] : []),
    );
    this.#show();
  }

  get #done(): number {
    const { passed, failed, error } = this.#counts;
    return passed + failed + error;
  }

  #name({ id, attempt }: Slot): string {
    return clipped(plain(id), MAX_NAME) + (this.#numbered ? ` #${attempt}` : "");
  }

  #show(): void {
    this.output.err.wait("Running", () => ["", ...this.#rows(), this.#totals()]);
  }

  #rows(): string[] {
    const { dim } = this.output.err.colours;
    const rows = [...this.#running].slice(0, MAX_ROWS).map(([slot, { doing, since }]) => {
      const activity = brief(plain(doing || this.#shared || "preparing"), 60);
      return `  ${this.#name(slot).padEnd(this.#width)}  ${dim(`${time(Date.now() - since)} · ${activity}`)}`;
    });
    if (this.#running.size > MAX_ROWS) rows.push(dim(`  and ${this.#running.size - MAX_ROWS} more`));
    return rows;
  }

  #totals(): string {
    const { cyan, dim } = this.output.err.colours;
    const [done, { passed, error }, pace] = [this.#done, this.#counts, this.#pace];
    const filled = Math.floor((BAR * done) / Math.max(1, this.#total));
    const left = ((Date.now() - pace.since) / pace.done) * (this.#total - done);
    const figures = [
      `${done}/${this.#total}`,
      ...(done > 0 ? [`${percent(passed / done)} passed`] : []),
      ...(error > 0 ? [counted(error, "error")] : []),
      this.#spent === null ? "cost unknown" : cost(this.#spent),
      ...(pace.done > 0 && left >= 1000
        ? [`about ${time(Math.round(left / 1000) * 1000).replace(".0s", "s")} left`]
        : []),
    ];
    return `${cyan("━".repeat(filled))}${dim("─".repeat(BAR - filled))} ${figures.join(" · ")}`;
  }
}

function activityOf(event: RunEvent | { type: "grading" }): string | undefined {
  switch (event.type) {
    case "run_started":
      return "starting";
    case "progress":
      return event.step;
    case "turn_started":
      return `turn ${event.turn}`;
    case "retry":
      return `waiting: ${event.reason}`;
    case "grading":
      return "grading";
    default:
      return undefined;
  }
}

export function headline({ passed, attempts, pass_rate }: Summary): string {
  return `Passed ${passed} of ${attempts} (${percent(pass_rate)})`;
}

export function closingLines(summary: Summary, dir: string, { bold, cyan, dim }: Colours): string[] {
  const {
    failed,
    errors,
    not_run,
    attempts_per_task: each,
    cost_usd,
    discarded_cost_usd: discarded,
    turns,
  } = summary;
  const [low, high] = summary.pass_rate_interval;
  const counts = [
    `${failed} failed`,
    counted(errors, "error"),
    ...(not_run > 0 ? [`${not_run} not run`] : []),
    ...(each > 1 ? [`pass@${each} ${percent(summary.pass_at_k[each] ?? 0)}`] : []),
    ...(turns?.total ? [counted(turns.total, "turn"), cost_usd ? cost(cost_usd.total) : "cost unknown"] : []),
    ...(discarded > 0 ? [`${cost(discarded)} on discarded tries`] : []),
  ];
  const report = join(dir, "report.html");
  const near = relative(".", report);
  return [
    `${bold(headline(summary))} ${dim(`· 95% interval ${percent(low)} to ${percent(high)}`)}`,
    `  ${counts.join(" · ")}`,
    `  ${cyan(plain(near.startsWith("..") ? report : near))}`,
  ];
}
