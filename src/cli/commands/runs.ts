import { type Command, REPO_FLAG } from "../command.js";

export const runs: Command = {
  name: "runs",
  summary: "List past runs, the newest first",
  flags: { ...REPO_FLAG, all: { type: "switch", help: "List the runs of every folder" } },
  examples: [
    ["", "List the runs in this folder"],
    ["--all --json", "List every run, for a script"],
  ],
  async action({ flags, repo, output }) {
    const { isLive, listRuns, storedResult } = await import("../../runs/store.js");
    const { runLine } = await import("../render/runs.js");
    const found = await listRuns(flags.all ? undefined : repo);
    for (const run of found) {
      const live = isLive(run.dir);
      const result = live ? undefined : await storedResult(run);
      const { type: _type, version: _version, ...started } = run.started;
      const { turns = null, cost_usd = null, changed_files = null } = result ?? {};
      const status = result?.status ?? (live ? "running" : "killed");
      const row = { ...started, status, turns, cost_usd, changed_files } as const;
      output.report({ type: "run", ...row }, runLine(row, output.out, Boolean(flags.all)));
    }
    if (found.length === 0)
      output.err.print(flags.all ? "There are no runs." : "There are no runs here. See --all.");
  },
};
