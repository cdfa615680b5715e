import * as z from "zod";
import { clipLine } from "../agent/clip.js";
import type { Job } from "../sandbox/job.js";
import { jobStatus, withNotes } from "./notes.js";
import { builtinTool } from "./tool.js";

const MAX_SHOWN_COMMAND = 200;

export const jobTool = builtinTool({
  name: "job",
  description:
    "Manages the jobs that bash started with background. list shows them all, output gives what one has printed " +
    "since it was last read, and stop kills one and all that it started.",
  readOnly: true,
  schema: z.strictObject({
    action: z.enum(["list", "output", "stop"]),
    id: z.int().min(1).optional().describe("Which job. Needed for output and stop, unless there is only one"),
  }),
  async run({ action, id }, { shell: { jobs }, redactor, signal }) {
    if (action === "list") {
      const line = (job: Job): string =>
        `[${jobStatus(job)}] ${clipLine(redactor.text(job.command).replace(/\s+/g, " "), MAX_SHOWN_COMMAND)}`;
      return jobs.all().map(line).join("\n") || "[There are no jobs]";
    }
    const job = jobs.find(id);
    if (action === "stop") await job.stop();
    // So that polling a quiet job does not spin through the model's turns.
    else if (!job.hasUnread) await job.settle(signal);
    return jobReport(job);
  },
});

/** What a job has printed since it was last read, and how it stands. */
export function jobReport(job: Job): string {
  const output = job.read();
  return withNotes(output, [...(output ? [] : ["No new output"]), jobStatus(job)]);
}
