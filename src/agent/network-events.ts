import * as z from "zod";

export const networkEventSchemas = [
  z.object({
    type: z.literal("network"),
    host: z.string(),
    port: z.number(),
    allowed: z.boolean(),
    /** Why. For a refusal, also the flag that would allow it. */
    reason: z.string(),
  }),
  z.object({ type: z.literal("published"), port: z.number(), url: z.string() }),
] as const;
