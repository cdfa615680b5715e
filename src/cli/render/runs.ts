import type { ChangedFile, EventOf, RunResult } from "../../agent/events.js";
import { brief, cost, counted } from "../../text/format.js";
import { plain } from "../../text/safe.js";
import type { Screen } from "./screen.js";
import { statusColour } from "./summary.js";

interface Row extends Pick<EventOf<"run_started">, "run_id" | "started_at" | "repo" | "task"> {
  status: RunResult["status"] | "running" | "killed";
  cost_usd: number | null;
  changed_files: ChangedFile[] | null;
}

export function runLine(row: Row, { colours, width }: Screen, withRepo: boolean): string {
  const { status, changed_files: files } = row;
  const colour =
    status === "running" ? colours.cyan : status === "killed" ? colours.red : statusColour(status, colours);
  return [
    colours.bold(plain(row.run_id)),
    // Swedish dates read as ISO 8601 does, in local time.
    colours.dim(new Date(row.started_at).toLocaleString("sv").slice(0, 16)),
    colour(status.padEnd(12)),
    (files ? counted(files.length, "file") : "").padStart(9),
    (files ? cost(row.cost_usd) : "").padStart(7),
    ...(withRepo ? [colours.dim(brief(plain(row.repo), 200))] : []),
    brief(plain(row.task), Math.max(20, width - 65)),
  ].join("  ");
}
