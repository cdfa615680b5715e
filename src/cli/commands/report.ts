import { existsSync } from "node:fs";
import { RunError } from "../../agent/errors.js";
import { type Command, REPO_FLAG } from "../command.js";
import type { Context } from "../context.js";

export const report: Command = {
  name: "report",
  summary: "Write an HTML report of a run, a batch, merged shards, or two batches compared",
  operands: { "run|dir…": "A run's id, or folders that eval wrote; by default, the latest run in --repo" },
  flags: {
    out: { type: "text", help: "The .html file to write, or a folder for it and for merged results" },
    ...REPO_FLAG,
  },
  examples: [
    ["--out run.html", "Report on the latest run here"],
    ["shard-1 shard-2 --out merged", "Merge a batch's shards"],
    ["before after", "See which tasks flipped"],
  ],
  async action(context) {
    const { operands, flags } = context;
    const out = flags.out === undefined ? undefined : String(flags.out);
    const [first, ...more] = operands;
    const isRun =
      first === undefined || (more.length === 0 && /^[\da-f]+$/.test(first) && !existsSync(first));
    await (isRun ? reportOnRun(context, out) : reportOnFolders(context, out));
  },
};

async function reportOnRun({ operands, repo, output }: Context, out: string | undefined): Promise<void> {
  const { findRun } = await import("../../runs/store.js");
  const { runPage } = await import("../../report/run.js");
  const { writePage } = await import("../../report/write.js");
  const { visible } = await import("../../text/safe.js");
  const run = await findRun(operands[0], repo);
  // By default it stays with the run, so that nothing of ours is left in the project.
  const path = await writePage(out ?? run.dir, runPage(run));
  output.report({ type: "report", path, run_id: run.id }, visible(path));
}

async function reportOnFolders({ operands, output }: Context, out: string | undefined): Promise<void> {
  const absent = operands.find((dir) => !existsSync(dir));
  if (absent !== undefined) {
    const what = "Name one run, or folders that `eval --out` wrote.";
    throw new RunError("invalid", `There is no folder at ${absent.slice(0, 200)}. ${what}`);
  }
  const { reportOnBatches } = await import("../../eval/outputs/report.js");
  const { caveats, rateSentence } = await import("../../eval/outputs/headline.js");
  const { visible } = await import("../../text/safe.js");
  const written = await reportOnBatches(operands, out);
  const { path, summaries, comparison } = written;
  const lines = summaries.flatMap((summary, index) =>
    [rateSentence(summary), ...caveats(summary)].map((line) =>
      comparison ? `${"AB"[index]}: ${line}` : line,
    ),
  );
  if (comparison) lines.push(`B gained ${comparison.gained.length} and lost ${comparison.lost.length}.`);
  if (!output.json) output.err.print(...lines.map(visible));
  output.report({ type: "report", ...written }, visible(path));
}
