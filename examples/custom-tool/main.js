// Adds a tool to the agent: node examples/custom-tool/main.js FOLDER "Which file is the longest?"
import { defineTool, run, z } from "sandbox-agent";

const countLines = defineTool({
  name: "count_lines",
  description: "Counts the lines of some files.",
  schema: z.object({ paths: z.array(z.string()).min(1).max(100) }),
  readOnly: true,
  // This function runs on the host, so it reaches the project only through the sandbox.
  async run({ paths }, { sandbox, signal }) {
    const { output, exitCode } = await sandbox.exec(["wc", "-l", "--", ...paths], { signal });
    return { text: output.toString(), isError: exitCode !== 0 };
  },
});

const [repo, task] = process.argv.slice(2);
const result = await run({ repo, task, tools: [countLines], network: "none" });
console.log(result.summary);
process.exitCode = result.exit_code;
