import { clip } from "../agent/clip.js";
import { messageOf } from "../agent/errors.js";
import type { RunResult } from "../agent/events.js";
import type { Usage } from "../agent/model.js";
import { readJournal } from "../runs/journal.js";
import { isLive, type StoredRun, storedResult } from "../runs/store.js";
import { brief, cost, time, tokens } from "../text/format.js";
import { storedPatch } from "../workspace/stored.js";
import { patchView } from "./diff.js";
import { type Html, html } from "./html.js";
import { renderPage } from "./page.js";
import { badge, callouts, card, empty, figure, moment, type Tone, tabs } from "./parts.js";
import { prose, transcriptView } from "./transcript.js";

export const MAX_PATCH = 500_000;

const TONES: Record<RunResult["status"], Tone> = {
  completed: "good",
  check_failed: "bad",
  refused: "bad",
  invalid: "warn",
  limit: "warn",
  error: "warn",
  interrupted: "none",
};

export async function* runPage(run: StoredRun): AsyncGenerator<string> {
  const { workflow, task, model, repo, started_at } = run.started;
  const result = await storedResult(run);
  const status = result
    ? badge(TONES[result.status], result.status.replace("_", " "))
    : badge("none", isLive(run.dir) ? "running" : "killed");
  const changes = await storedPatch(run.dir).then(
    (patch) => patchView(clip(patch.toString(), MAX_PATCH)),
    (error: unknown) => empty(`The changes cannot be read. ${messageOf(error)}`),
  );
  yield* renderPage({
    kind: `${workflow} ${run.id}`,
    title: brief(task, 140) || "A conversation",
    about: [status, model, repo, moment(started_at)],
    body: html`${result && [callouts(result.notes), workFigures(result), card("Outcome", "", prose(result.summary))]}
<section class="card">${tabs([
      { name: "Transcript", body: transcriptView(readJournal(run.journal)) },
      { name: "Diff", count: result?.changed_files.length, body: changes },
    ])}</section>`,
  });
}

export function workFigures(work: Pick<RunResult, "cost_usd" | "turns" | "duration_ms" | "usage">): Html {
  return html`<dl class="figures">${[
    figure("Cost", cost(work.cost_usd)),
    figure("Turns", work.turns),
    figure("Time", time(work.duration_ms)),
    tokensFigure(work.usage),
  ]}</dl>`;
}

export function tokensFigure(usage: Usage): Html {
  const input = promptTokens(usage);
  const cached = Math.round((100 * usage.cache_read_tokens) / Math.max(1, input));
  const note = `${tokens(usage.output_tokens)} out · ${cached}% of input cached`;
  return figure("Tokens", tokens(input + usage.output_tokens), input > 0 && note);
}

/** All that the model read, cached or not. */
export function promptTokens(usage: Usage): number {
  return usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens;
}
