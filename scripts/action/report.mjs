// Publishes the result as the action's outputs and job summary. No output holds text from the sandbox or the model.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const { FIX_FOLDER, GITHUB_OUTPUT, GITHUB_STEP_SUMMARY } = process.env;

function read(name) {
  const path = join(FIX_FOLDER, name);
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

const { status = "error", cost_usd, fix } = JSON.parse(read("result.json") ?? "{}");
const outputs = {
  fixed: status === "completed" && fix?.verdict === "fixed",
  verdict: fix?.verdict ?? "not_fixed",
  status,
  "needs-review": fix?.review.length > 0,
  "cost-usd": cost_usd ?? "",
  commit: fix?.commit ?? "",
};
for (const [name, value] of Object.entries(outputs)) appendFileSync(GITHUB_OUTPUT, `${name}=${value}\n`);
appendFileSync(
  GITHUB_STEP_SUMMARY,
  read("summary.md") ?? "## ❌ sandbox-agent left no result\n\nSee the job's log.\n",
);
