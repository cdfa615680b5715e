import { type Content, type Html, html } from "./html.js";
import { percent, type Tone } from "./parts.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [540, 230, 56, 520, 10, 202];
const MAX_TICKS = 9;

/** What the horizontal axis measures. */
export interface Measure {
  format(value: number): string;
  /** Round values, in order, that the axis may be marked with. */
  marks: readonly number[];
}

export interface Point {
  value: number;
  label: string;
  /** Of the detail that it opens. */
  key: string;
}

/** A logarithmic axis, since a few attempts cost many times what most do. Nothing is placed at its left end. */
function axisOf(values: readonly number[], measure: Measure): { x: (value: number) => number; grid: Html } {
  const sorted = values.filter((value) => value > 0).sort((a, b) => a - b);
  const [least = 1, most = least] = [sorted[0], sorted.at(-1)];
  const low = measure.marks.findLast((mark) => mark < least) ?? least / 2;
  const high = measure.marks.find((mark) => mark > most) ?? most * 2;
  const x = (value: number): number =>
    round(LEFT + ((RIGHT - LEFT) * Math.log(Math.max(value, low) / low)) / Math.log(high / low));
  const marks = measure.marks.filter((mark) => mark >= low && mark <= high);
  const ticks = marks
    .filter((_, index) => index % Math.ceil(marks.length / MAX_TICKS) === 0)
    .map(
      (mark) =>
        html`<path class="grid" d="M${x(mark)} ${TOP}V${BOTTOM}"/><text x="${x(mark)}" y="${BOTTOM + 19}" text-anchor="middle">${measure.format(mark)}</text>`,
    );
  return { x, grid: html`${ticks}` };
}

/** A dot for each attempt, in a lane for each outcome. */
export function stripChart(lanes: { name: string; tone: Tone; points: Point[] }[], measure: Measure): Html {
  const values = lanes.flatMap(({ points }) => points.map(({ value }) => value));
  const { x, grid } = axisOf(values, measure);
  const height = (BOTTOM - TOP) / lanes.length;
  const drawn = lanes.map(({ name, tone, points }, lane) => {
    const middle = TOP + height * (lane + 0.5);
    const dots = points.map(({ value, label, key }, index) => {
      // Multiples of the golden ratio spread evenly, and the same way each time.
      const y = round(middle + (((index * 0.618034 + 0.5) % 1) - 0.5) * height * 0.66);
      return html`<a href="#${key}" tabindex="-1"><circle cx="${x(value)}" cy="${y}" r="${values.length > 150 ? 3 : 4.5}"><title>${label}: ${measure.format(value)}</title></circle></a>`;
    });
    return html`<g class="${tone}"><text x="${LEFT - 10}" y="${round(middle + 4)}" text-anchor="end">${name}</text>${dots}</g>`;
  });
  return chart("Attempts by outcome", [grid, drawn]);
}

/** For each series, the share of its `total` attempts that passed without going over each value. */
export function budgetChart(
  series: { passes: number[]; total: number }[],
  range: number[],
  measure: Measure,
): Html {
  const { x, grid } = axisOf(range, measure);
  const y = (share: number): number => round(BOTTOM - share * (BOTTOM - TOP));
  const levels = [0, 0.25, 0.5, 0.75, 1].map(
    (share) =>
      html`<path class="grid" d="M${LEFT} ${y(share)}H${RIGHT}"/><text x="${LEFT - 10}" y="${y(share) + 4}" text-anchor="end">${percent(share)}</text>`,
  );
  const curves = series.map(({ passes, total }, index) => {
    const steps = passes.toSorted((a, b) => a - b).map((value, at) => `H${x(value)}V${y((at + 1) / total)}`);
    const path = `M${LEFT} ${BOTTOM}${steps.join("")}H${RIGHT}`;
    return html`<g class="series-${index}"><path class="area" d="${path}V${BOTTOM}"/><path class="curve" d="${path}"/></g>`;
  });
  return chart("Pass rate within each budget", [grid, levels, curves]);
}

/** The shares of a whole as one bar, over a bracket that spans `interval`. */
export function shareBar(parts: { tone: Tone; count: number }[], [low, high]: [number, number]): Html {
  const total = parts.reduce((sum, { count }) => sum + count, 0) || 1;
  const at = (share: number): string => `${round(share * 100)}%`;
  let done = 0;
  const segments = parts.map(({ tone, count }) => {
    done += count;
    return html`<rect class="${tone}" x="${at((done - count) / total)}" width="${at(count / total)}" height="10"/>`;
  });
  const line = (x1: number, y1: number, x2: number, y2: number): Html =>
    html`<line x1="${at(x1)}" y1="${y1}" x2="${at(x2)}" y2="${y2}"/>`;
  return html`<div class="bar" aria-hidden="true"><svg>${segments}</svg><svg>${line(low, 5, high, 5)}${line(low, 1, low, 9)}${line(high, 1, high, 9)}</svg></div>`;
}

function chart(label: string, body: Content): Html {
  return html`<svg class="chart" role="img" aria-label="${label}" viewBox="0 0 ${WIDTH} ${HEIGHT}">${body}</svg>`;
}

function round(value: number): number {
  return Math.round(value * 10) / 10;
}
