import * as z from "zod";
import { changedFileSchema, resultSchema } from "../agent/events.js";
import { usageSchema } from "../agent/model.js";

/** The version of a batch's folder. Adding an optional field keeps it. */
export const BATCH_VERSION = 1;

export const AGENTS = ["model", "oracle", "nop"] as const;

export const manifestSchema = z.object({
  version: z.literal(BATCH_VERSION),
  /** ISO 8601. */
  created_at: z.string(),
  /** The task list's file name. */
  source: z.string(),
  format: z.enum(["tasks", "swebench", "harbor"]),
  agent: z.enum(AGENTS),
  /** The model's id, or the agent's name if it uses none. */
  model: z.string(),
  /** For each task. */
  attempts: z.number(),
  shard: z.object({ index: z.number(), count: z.number() }).nullable(),
  /** Whatever else bears on the outcome. Variables appear by name alone. */
  settings: z.record(z.string(), z.unknown()),
  /** Of sandbox-agent and Node. */
  versions: z.record(z.string(), z.string()),
  /** The tasks of this shard, in the list's order. A digest changes when its task does. */
  tasks: z.array(z.object({ id: z.string(), digest: z.string() })),
  /** The same in every shard of one selection of tasks. */
  selection: z.object({ count: z.number(), digest: z.string() }),
});

const gradeSchema = z.object({
  passed: z.boolean(),
  /** One sentence, such as "The check exited with 1." */
  reason: z.string(),
  exit_code: z.number().optional(),
  timed_out: z.boolean().optional(),
  /** Particular to the format, such as the tests that failed, or a reward. */
  details: z.record(z.string(), z.unknown()).optional(),
});

export const attemptSchema = z.object({
  version: z.literal(BATCH_VERSION),
  id: z.string(),
  /** From 1. */
  attempt: z.number(),
  /** An error is the engine's, the model service's or the set-up's, and says nothing about the agent. */
  verdict: z.enum(["passed", "failed", "error"]),
  /** The grade's reason, or the error's message. */
  reason: z.string(),
  /** How the agent's own work ended, and its answer or why it stopped. */
  status: resultSchema.shape.status,
  summary: z.string(),
  /** Null after an error. */
  check: gradeSchema.extend({ duration_ms: z.number() }).nullable(),
  run_id: z.string().nullable(),
  /** ISO 8601. */
  started_at: z.string(),
  /** Set-up and grading included. */
  duration_ms: z.number(),
  turns: z.number(),
  usage: usageSchema,
  /** Null when the price is unknown. */
  cost_usd: z.number().nullable(),
  /** What earlier tries at this attempt cost before an error or an interruption ended them. */
  discarded_cost_usd: z.number(),
  /** Null if no sandbox started. */
  image: z.object({ name: z.string(), id: z.string() }).nullable(),
  /** What the project's ref resolved to, if it has one. */
  commit: z.string().nullable(),
  changed_files: z.array(changedFileSchema),
  /** What to know before using the patch, one sentence each. */
  notes: z.array(z.string()).optional(),
});

export type Manifest = z.infer<typeof manifestSchema>;
export type Grade = z.infer<typeof gradeSchema>;
export type Attempt = z.infer<typeof attemptSchema>;
export type AgentKind = (typeof AGENTS)[number];
