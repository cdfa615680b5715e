import type { EventOf } from "../../agent/events.js";
import { brief, clipped, counted, time } from "../../text/format.js";
import type { Colours } from "./screen.js";

const MAX_LINES = 20;
const MAX_LINE = 300;

export function checkLines(check: EventOf<"check">, { bold, dim, green, red }: Colours): string[] {
  const { passed, run = 1 } = check;
  const outcome = passed ? "passed" : check.timed_out ? "ran out of time" : `exit code ${check.exit_code}`;
  const facts = [
    check.phase === "before" ? "before any change" : "with the patch",
    outcome,
    time(check.duration_ms),
  ];
  const title = `${passed ? green("✓") : red("✗")} ${bold(brief(check.command, 200))} ${dim(`· ${facts.join(" · ")}`)}`;
  // A repeat on the starting tree fails as the first run did.
  if (passed || (check.phase === "before" && run > 1) || !check.output.trim()) return [title];

  const lines = check.output.trimEnd().split("\n");
  const hidden = lines.length - MAX_LINES;
  const rows = lines
    .slice(-MAX_LINES)
    .map((line) => `  │ ${clipped(line.replaceAll("\t", "    "), MAX_LINE)}`);
  if (hidden > 0) rows.unshift(`  ┆ ${counted(hidden, "earlier line")}`);
  return [title, ...rows.map((row) => dim(row.trimEnd()))];
}
