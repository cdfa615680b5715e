import { readFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { messageOf } from "../agent/errors.js";
import type { Redactor } from "../agent/redactor.js";
import { debug } from "../log.js";
import { stateHome } from "../runs/home.js";
import { writeAtomically } from "../runs/output-file.js";

const MAX_MESSAGES = 500;
const MAX_LENGTH = 10_000;
const schema = z.object({ version: z.literal(1), messages: z.array(z.string()) });
const path = (): string => join(stateHome(), "chat-history.json");

/** What the Up key brings back, the newest first. It is a convenience, so no failure here stops a chat. */
export async function loadHistory(): Promise<string[]> {
  try {
    return schema.parse(JSON.parse(await readFile(path(), "utf8"))).messages;
  } catch {
    return [];
  }
}

export async function remember(message: string, redactor: Redactor): Promise<void> {
  if (message.length > MAX_LENGTH) return;
  const messages = [...new Set([redactor.text(message), ...(await loadHistory())])].slice(0, MAX_MESSAGES);
  await writeAtomically(path(), JSON.stringify({ version: 1, messages }), 0o600).catch((error: unknown) =>
    debug("chat history not saved", { reason: messageOf(error) }),
  );
}
