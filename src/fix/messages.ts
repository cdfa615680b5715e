// What the agent and the user are told.
import type { Finding, FixResult, Tally } from "../agent/check.js";
import type { FixOptions } from "./options.js";

const MAX_NAMED = 10;

export function briefing({ check, hint, allowTestEdits }: FixOptions, before: Tally): string {
  const tests = allowTestEdits
    ? "You may change a test that is itself wrong. Say why."
    : "Changes to existing tests are discarded. If a test is itself wrong, change nothing and say why.";
  return `This check fails. Find the cause and fix it.
<check>
${check}
</check>
${hint ? `\nThe user adds:\n<hint>\n${hint}\n</hint>\n` : ""}
${failure(before)}

When you stop, your changes are applied as a patch to the starting tree in a fresh container, and the check is run there. Only that counts.
- Ignored files, installed dependencies, variables, running processes and anything outside the project do not carry over.
- ${tests}
- Do not weaken, skip or special-case the check. Changes to its scripts and configuration are shown to the reviewer.`;
}

/** Why the last attempt did not count. */
export function feedback({ after, left_out }: FixResult): string {
  const discarded = left_out.length > 0 ? `These changes were discarded: ${listed(left_out)}.\n\n` : "";
  const why = after
    ? `The check was run on your patch in a fresh container. ${failure(after)}`
    : "Your patch is empty, so the check still fails. Only changes to the project's own files count.";
  return `${discarded}${why}\n\nYour files are as you left them. Try again.`;
}

function failure(tally: Tally): string {
  const flaky = tally.passes > 0 ? "It passed at first, so it is flaky. On a repeat it" : "It";
  return `${flaky} ${ending(tally)}:\n<output>\n${tally.output.trimEnd()}\n</output>`;
}

function ending({ timed_out, exit_code }: Pick<Tally, "timed_out" | "exit_code">): string {
  return timed_out ? "ran out of time" : `failed with exit code ${exit_code}`;
}

export function whyNotFixed({ attempts, before, after }: FixResult): string {
  const score = ({ passes, runs }: Tally): string => `it passed ${passes} of ${runs} runs`;
  if (before?.passes)
    return `The check is flaky: ${score(before)} with no change, so a pass would prove nothing.`;
  const tried = `After ${attempts} ${attempts === 1 ? "attempt" : "attempts"}`;
  if (!after) return `${tried} there is no change to verify, so the check still fails.`;
  if (after.passes > 0) return `${tried} the check is flaky: ${score(after)} with the patch.`;
  const advice = after.timed_out ? " If it needs longer, raise --check-timeout." : "";
  return `${tried} the check ${ending(after)} in a fresh container.${advice}`;
}

export function notesOn({ review, left_out, commit, branch }: FixResult): string[] {
  return [
    review.length > 0 &&
      `Review these changes, which can make a check pass without a fix: ${listed(review)}.`,
    left_out.length > 0 && `Left out of the check and the patch: ${listed(left_out)}.`,
    commit !== null && `Committed as ${commit.slice(0, 12)}${branch ? ` on the new branch ${branch}` : ""}.`,
  ].filter((note) => note !== false);
}

function listed(findings: readonly Finding[]): string {
  const named = findings.slice(0, MAX_NAMED).map(({ path, reason }) => `${JSON.stringify(path)} ${reason}`);
  const more = findings.length - named.length;
  return [...named, ...(more > 0 ? [`and ${more} more`] : [])].join("; ");
}
