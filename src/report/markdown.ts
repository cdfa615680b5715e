import type { Finding, FixResult, Tally } from "../agent/check.js";
import type { RunResult } from "../agent/events.js";
import { cost, counted, time } from "../text/format.js";
import { defused } from "../text/safe.js";
import { block, code, folded } from "./markdown-text.js";

// Together these stay under the 65,536 characters that GitHub allows a pull request's description.
const MAX_PROSE = 3000;
const MAX_OUTPUT = 5000;
const MAX_DIFF = 20_000;
const MAX_ROWS = 25;

/** The summary of a `fix` run, for a pull request or a job's page. */
export function fixSummary(result: RunResult, patch: string): string {
  const { fix } = result;
  const stopped = result.status !== "completed" && block(result.summary, MAX_PROSE);
  const parts = [`## ${titleOf(result)}`, stopped, ...(fix ? body(result, fix, patch) : []), footer(result)];
  return defused(`${parts.filter(Boolean).join("\n\n")}\n`);
}

function titleOf({ status, fix }: RunResult): string {
  const check = fix ? code(fix.command) : "The check";
  if (fix?.verdict === "flaky") return `⚠️ ${check} is flaky`;
  if (fix?.verdict === "already_passing") return `✅ ${check} passes already`;
  if (fix?.verdict !== "fixed") return `❌ ${check} was not fixed`;
  if (status !== "completed") return `❌ A patch makes ${check} pass, but was not delivered`;
  return fix.review.length > 0
    ? `⚠️ ${check} passes now, but the patch needs a close review`
    : `✅ ${check} passes now`;
}

function body(result: RunResult, fix: FixResult, patch: string): (string | false | null)[] {
  const { before, after, review, left_out: leftOut } = fix;
  const files = result.changed_files.map(({ path, change }) => ({ path, reason: change }));
  const warning = ["[!WARNING]", "These changes can make a check pass without a fix. Read them first.", ""];
  return [
    review.length > 0 && [...warning, ...rows(review)].map((line) => `> ${line}`.trimEnd()).join("\n"),
    before && table(before, after),
    before && !before.passed && folded("The failure", outputOf(before), true),
    files.length > 0 &&
      `### ${result.status === "completed" ? "The change" : "The last attempt, not applied"}`,
    rows(files).join("\n"),
    patch !== "" && folded("The patch", block(patch, MAX_DIFF, "diff")),
    after && folded("The check with the patch", outputOf(after), !after.passed),
    leftOut.length > 0 && `### Left out of the check and the patch\n\n${rows(leftOut).join("\n")}`,
    fix.answer !== "" && `### The agent's account\n\n${block(wrapped(fix.answer), MAX_PROSE)}`,
  ];
}

function table(before: Tally, after: Tally | null): string {
  const row = (name: string, { passed, timed_out, exit_code, passes, runs, duration_ms }: Tally): string => {
    const failed = timed_out ? "Ran out of time" : `Failed, exit code ${exit_code}`;
    const outcome = passed ? "Passed" : passes > 0 ? "Flaky" : failed;
    return `| ${name} | ${outcome} | ${passes} of ${runs} | ${time(duration_ms)} |`;
  };
  return [
    "| Check | Result | Runs passed, each in a fresh container | Time |",
    "|---|---|---|---|",
    row("Before", before),
    ...(after ? [row("After", after)] : []),
  ].join("\n");
}

function rows(findings: readonly Finding[]): string[] {
  const shown = findings.slice(0, MAX_ROWS).map(({ path, reason }) => `- ${code(path)} ${reason}`);
  const more = findings.length - shown.length;
  return more > 0 ? [...shown, `- and ${more} more`] : shown;
}

function outputOf({ output }: Tally): string {
  return output.trim() ? block(output.trimEnd(), MAX_OUTPUT) : "It printed nothing.";
}

/** A code block does not wrap, and a model writes a paragraph on one line. */
function wrapped(prose: string): string {
  return prose.replace(/(?=.{101})(.{1,100}) /g, "$1\n");
}

function footer({ fix, turns, cost_usd, duration_ms, run_id }: RunResult): string {
  const facts = [
    "sandbox-agent",
    ...(run_id ? [`run ${code(run_id)}`] : []),
    counted(fix?.attempts ?? 0, "attempt"),
    counted(turns, "turn"),
    ...(turns > 0 ? [`cost ${cost(cost_usd)}`] : []),
    time(duration_ms),
  ];
  return `---\n\n${facts.join(" · ")}`;
}
