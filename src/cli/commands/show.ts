import { type Command, REPO_FLAG, RUN_OPERAND } from "../command.js";

export const show: Command = {
  name: "show",
  summary: "Show a run's transcript",
  operands: RUN_OPERAND,
  flags: REPO_FLAG,
  examples: [
    ["", "Read the latest run here"],
    ["3f2a --json > run.jsonl", "Export a journal, which --replay can play"],
  ],
  async action({ operands, repo, output }) {
    const { findRun, isLive } = await import("../../runs/store.js");
    const { readJournal } = await import("../../runs/journal.js");
    const { Transcript } = await import("../render/transcript.js");
    const run = await findRun(operands[0], repo);
    const transcript = new Transcript(output.out);
    let ended = false;
    for await (const event of readJournal(run.journal)) {
      if (output.json) output.report(event);
      else transcript.show(event);
      ended = event.type === "result";
    }
    transcript.end();
    output.out.rest();
    if (ended) return;
    const killed = `This run was killed. \`sandbox-agent resume ${run.id}\` goes on with it.`;
    output.err.print("", isLive(run.dir) ? "This run is still going." : killed);
  },
};
