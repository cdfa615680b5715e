import { z } from "zod";

/** One run of the command that decides whether the work is done. */
export const checkEventSchema = z.object({
  type: z.literal("check"),
  command: z.string(),
  /** Whether it ran on the starting tree or on the agent's changes. */
  phase: z.enum(["before", "after"]),
  passed: z.boolean(),
  exit_code: z.number(),
  timed_out: z.boolean(),
  /** Its head and tail. */
  output: z.string(),
  duration_ms: z.number(),
});

/** What `fix` adds to a result. */
export const fixResultSchema = z.object({ attempts: z.number() });
