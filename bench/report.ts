/** One line of the benchmark. Only figures from the same run are compared, since machines differ. */
export interface Row {
  work: string;
  measured: number;
  /** Of `measured` and `baseline`. Milliseconds by default. */
  unit?: string;
  baseline?: number;
  ratio?: number;
  /** Bounds the ratio, or `measured` if the row has none. */
  target?: { atLeast: number } | { atMost: number };
}

/** A row for work that should take a fraction of the baseline's time. */
export function faster(work: string, measured: number, baseline: number, atLeast?: number): Row {
  return { work, measured, baseline, ratio: baseline / measured, ...(atLeast && { target: { atLeast } }) };
}

/** A row for work that may take up to a multiple of the baseline's time. */
export function within(work: string, measured: number, baseline: number, atMost: number): Row {
  return { work, measured, baseline, ratio: measured / baseline, target: { atMost } };
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** How long `work` takes, in milliseconds. */
export async function time(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The median time of each piece of work. They take turns, so that noise falls on all alike. */
export async function medians<Name extends string>(
  rounds: number,
  works: Record<Name, () => unknown>,
): Promise<Record<Name, number>> {
  const series = Object.entries<() => unknown>(works).map(([name, work]) => ({
    name,
    work,
    times: [] as number[],
  }));
  for (let round = 0; round < rounds; round++) {
    for (const { work, times } of series) times.push(await time(work));
  }
  return Object.fromEntries(series.map(({ name, times }) => [name, median(times)])) as Record<Name, number>;
}

export function met({ measured, ratio = measured, target }: Row): boolean {
  if (!target) return true;
  return "atLeast" in target ? ratio >= target.atLeast : ratio <= target.atMost;
}

/** A Markdown table that also lines up in a terminal. */
export function table(rows: readonly Row[]): string {
  const header = ["Work", "Measured", "Baseline", "Ratio", "Target"];
  const body = rows.map(cells);
  const widths = header.map((title, i) => Math.max(title.length, ...body.map((row) => row[i]?.length ?? 0)));
  return [header, widths.map((width) => "-".repeat(width)), ...body]
    .map((row) => `| ${row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join(" | ")} |`)
    .join("\n");
}

function cells(row: Row): string[] {
  const { work, measured, baseline, ratio, target, unit = "ms" } = row;
  const show = (value: number | undefined, suffix: string): string =>
    value === undefined ? "" : `${value >= 100 ? Math.round(value) : value.toPrecision(3)}${suffix}`;
  const bound = target && ("atLeast" in target ? `≥ ${target.atLeast}` : `≤ ${target.atMost}`);
  const verdict = `${bound}${ratio === undefined ? ` ${unit}` : "×"}, ${met(row) ? "met" : "MISSED"}`;
  return [
    work,
    show(measured, ` ${unit}`),
    show(baseline, ` ${unit}`),
    show(ratio, "×"),
    bound ? verdict : "",
  ];
}
