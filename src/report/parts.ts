import { type Content, type Html, html } from "./html.js";

/** What a colour means. Each has a sign of its own too, so that nothing rests on colour alone. */
export type Tone = "good" | "bad" | "warn" | "none";

export function badge(tone: Tone, label: string): Html {
  return html`<span class="badge ${tone}">${label}</span>`;
}

export function figure(label: string, value: Content, note?: Content): Html {
  return html`<div class="figure"><dt>${label}</dt><dd class="value">${value}</dd><dd class="note">${note}</dd></div>`;
}

export function callouts(sentences: readonly string[]): Html {
  return html`${sentences.map((sentence) => html`<p class="callout">${sentence}</p>`)}`;
}

export function card(title: string, note: Content, body: Content): Html {
  return html`<section class="card"><h2>${title}</h2>${note && html`<p class="note">${note}</p>`}${body}</section>`;
}

export function facts(rows: readonly (readonly [string, Content])[]): Html {
  return html`<dl class="facts">${rows.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

export function empty(sentence: string): Html {
  return html`<p class="empty">${sentence}</p>`;
}

export function tabs(panels: readonly { name: string; count?: number; body: Content }[]): Html {
  const buttons = panels.map(
    ({ name, count }, index) =>
      html`<button type="button" role="tab" name="${name}" aria-selected="${String(index === 0)}">${name}${count ? html`<small>${count}</small>` : ""}</button>`,
  );
  const bodies = panels.map(
    ({ name, body }, index) =>
      html`<section role="tabpanel" aria-label="${name}"${index > 0 && html` hidden`}>${body}</section>`,
  );
  return html`<div class="tabs"><div role="tablist">${buttons}</div>${bodies}</div>`;
}

export function percent(share: number): string {
  // Rounding must not claim all or none.
  const shown = share > 0 && share < 1 ? Math.min(Math.max(share, 0.001), 0.999) : share;
  return `${Number((shown * 100).toFixed(1))}%`;
}

/** In UTC, so that the file reads the same wherever it was written. */
export function moment(iso: string): string {
  const date = new Date(iso);
  return Number.isNaN(date.getTime()) ? iso : `${date.toISOString().slice(0, 16).replace("T", " ")} UTC`;
}
