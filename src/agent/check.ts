import * as z from "zod";

const outcomeSchema = z.object({
  passed: z.boolean(),
  exit_code: z.number(),
  timed_out: z.boolean(),
  /** Its head and tail. */
  output: z.string(),
  duration_ms: z.number(),
});

/** One run of the command that decides whether the work is done. */
export const checkEventSchema = outcomeSchema.extend({
  type: z.literal("check"),
  command: z.string(),
  /** Whether it ran on the starting tree or on the agent's changes. */
  phase: z.enum(["before", "after"]),
  /** Counted from 1, where a check is repeated on the same files. */
  run: z.number().optional(),
});

/** The runs of a check on one tree. The outcome is that of the first to fail, if one did. */
const tallySchema = outcomeSchema.extend({ runs: z.number(), passes: z.number() });

/** `reason` completes a sentence that starts with the path. */
const findingSchema = z.object({ path: z.string(), reason: z.string() });

/** What `fix` adds to a result. */
export const fixResultSchema = z.object({
  verdict: z.enum(["fixed", "already_passing", "flaky", "not_fixed"]),
  command: z.string(),
  attempts: z.number(),
  before: tallySchema.nullable(),
  /** Null if the check never ran on the patch as it stands. */
  after: tallySchema.nullable(),
  /** What the agent said last. It decides nothing. */
  answer: z.string(),
  /** Changes that were neither verified nor delivered. */
  left_out: z.array(findingSchema),
  /** Changes in the patch that could make the check pass without fixing anything. */
  review: z.array(findingSchema),
  /** Whether the patch is in the user's files. */
  applied: z.boolean(),
  commit: z.string().nullable(),
  branch: z.string().nullable(),
});

export type Tally = z.infer<typeof tallySchema>;
export type Finding = z.infer<typeof findingSchema>;
export type FixResult = z.infer<typeof fixResultSchema>;
