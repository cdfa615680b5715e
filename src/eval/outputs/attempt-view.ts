import { existsSync } from "node:fs";
import * as z from "zod";
import { patchView } from "../../report/diff.js";
import { readExcerpt } from "../../report/excerpt.js";
import { type Html, html } from "../../report/html.js";
import { badge, callouts, empty, type Tone, tabs } from "../../report/parts.js";
import { MAX_PATCH, workFigures } from "../../report/run.js";
import { output, transcriptView } from "../../report/transcript.js";
import { readJournal } from "../../runs/journal.js";
import { brief, time } from "../../text/format.js";
import { folderName } from "../layout.js";
import type { Attempt } from "../records.js";
import { type Results, type Slot, slotsOf } from "./results.js";

const MAX_CHECK_OUTPUT = 100_000;

export const OUTCOMES = { passed: "good", failed: "bad", error: "warn", "not run": "none" } satisfies Record<
  string,
  Tone
>;
export type Outcome = keyof typeof OUTCOMES;

export function outcomeOf({ record }: Slot): Outcome {
  return record?.verdict ?? "not run";
}

/** What a link to an attempt's details holds. `side` tells compared batches apart. */
export function keyOf({ id, attempt }: Pick<Slot, "id" | "attempt">, side = ""): string {
  return `${side && `${side}/`}${folderName(id)}/${attempt}`;
}

export async function* detailsOf(
  results: Results,
  side = "",
): AsyncGenerator<{ key: string; content: Html }> {
  const { model, attempts } = results.manifest;
  for await (const slot of slotsOf(results)) {
    if (!slot.record) continue;
    const about = [side && `${side}: ${model}`, attempts > 1 && `attempt ${slot.attempt} of ${attempts}`];
    yield { key: keyOf(slot, side), content: await attemptView(slot, slot.record, about) };
  }
}

async function attemptView({ paths }: Slot, attempt: Attempt, about: (string | false)[]): Promise<Html> {
  const { id, verdict, reason, status, summary, changed_files } = attempt;
  const patch = await readExcerpt(paths.patch, MAX_PATCH);
  const transcript = existsSync(paths.journal)
    ? transcriptView(readJournal(paths.journal))
    : empty("No run began.");
  const stopped = status !== "completed" && summary !== reason && summary;
  const said = [badge(OUTCOMES[verdict], verdict), ...about, reason, stopped].filter(Boolean);
  return html`<h2>${id}</h2>
<p class="about">${said.map((note) => html`<span>${note}</span>`)}</p>
${callouts(attempt.notes ?? [])}${workFigures(attempt)}
${tabs([
  { name: "Transcript", body: transcript },
  {
    name: "Diff",
    count: changed_files.length,
    body: patch === undefined ? empty("No patch was taken.") : patchView(patch),
  },
  { name: "Check", body: checkView(attempt, await readExcerpt(paths.checkOutput, MAX_CHECK_OUTPUT)) },
])}`;
}

const testListSchema = z.object({ total: z.number(), passed: z.number(), failed: z.array(z.string()) });

function checkView({ check }: Attempt, log: string | undefined): Html {
  if (!check && !log) return empty("It was not graded.");
  const details = Object.entries(check?.details ?? {}).map(([name, value]) => {
    const tests = testListSchema.safeParse(value).data;
    if (!tests) return html`<p class="aside">${name}: ${brief(JSON.stringify(value), 500)}</p>`;
    const { total, passed, failed } = tests;
    const unnamed = total - passed - failed.length;
    return html`<details class="block" open><summary><b>${name}</b><span class="meta">${badge(passed === total ? "good" : "bad", `${passed} of ${total} passed`)}</span></summary>
${failed.length > 0 && output(failed.join("\n") + (unnamed > 0 ? `\n… and ${unnamed} more` : ""))}</details>`;
  });
  return html`${check && html`<p class="aside">${check.reason} It took ${time(check.duration_ms)}.</p>`}${details}${log && output(log)}`;
}
