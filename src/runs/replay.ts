import { existsSync } from "node:fs";
import { RunError } from "../agent/errors.js";
import type { Reply } from "../agent/model.js";
import { readJournal } from "./journal.js";
import { findRun } from "./store.js";

/** The model turns of a journal file, or of the run with this id. */
export async function repliesOf(source: string, repo: string): Promise<Reply[]> {
  const isRun = /^[0-9a-f]+$/.test(source) && !existsSync(source);
  const path = isRun ? (await findRun(source, repo)).journal : source;
  const replies: Reply[] = [];
  for await (const event of readJournal(path)) if (event.type === "reply") replies.push(event);
  if (replies.length > 0) return replies;
  throw new RunError("invalid", `${path} has no model turns to replay. Name a run, or a run's journal.`);
}
