import { type Content, type Html, html } from "./html.js";
import type { Tone } from "./parts.js";

export interface Table {
  title: string;
  columns: { name: string; numeric?: boolean }[];
  /** The groups that the rows can be narrowed to. One with no rows is left out. */
  groups: { name: string; tone: Tone; count: number }[];
  rows: Content;
}

/** page.js sorts and filters it. */
export function table({ title, columns, groups, rows }: Table): Html {
  const total = groups.reduce((sum, { count }) => sum + count, 0);
  const chips = groups
    .filter(({ count }) => count > 0)
    .map(
      ({ name, tone, count }) =>
        html`<button type="button" class="${tone}" data-group="${name}" aria-pressed="false">${name}<small>${count}</small></button>`,
    );
  const headings = columns.map(
    ({ name, numeric }) =>
      html`<th scope="col" class="${numeric && "number"}"><button type="button">${name}</button></th>`,
  );
  return html`<section class="card listing">
<div class="controls">
  <h2>${title}</h2>
  <div class="chips"><button type="button" data-group="" aria-pressed="true">all<small>${total}</small></button>${chips}</div>
  <input type="search" placeholder="Filter" aria-label="Filter the rows">
</div>
<div class="scroll"><table><thead><tr>${headings}</tr></thead><tbody>${rows}</tbody></table></div>
<p class="empty" role="status" hidden>No row matches.</p>
</section>`;
}

export function row(group: string, cells: Content[]): Html {
  return html`<tr data-group="${group}">${cells}</tr>\n`;
}

/** It sorts by its value, and last if it has none. */
export function numberCell(value: number | null | undefined, format: (value: number) => string): Html {
  if (value === null || value === undefined) return html`<td class="number" data-value="">–</td>`;
  return html`<td class="number" data-value="${value}">${format(value)}</td>`;
}
