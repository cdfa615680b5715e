import type { PromptFacts } from "../agent/prompt.js";
import type { Watch } from "../backend/watch.js";
import { readFile } from "../sandbox/files.js";
import type { Sandbox } from "../sandbox/sandbox.js";

const FILES = ["AGENTS.md", "CLAUDE.md"];
const MAX_KB = 64;

/** Read through the sandbox, so that a link to a file of the host leads nowhere. */
export async function readInstructions(
  sandbox: Sandbox,
  { signal, emit }: Watch,
): Promise<PromptFacts["instructions"]> {
  for (const file of FILES) {
    const read = await readFile(sandbox, file, { maxBytes: MAX_KB * 1024, signal }).catch(() => undefined);
    const encoding = read?.bytes[0] === 0xff ? "utf-16le" : read?.bytes[0] === 0xfe ? "utf-16be" : "utf-8";
    const text = new TextDecoder(encoding).decode(read?.bytes).replaceAll("\r\n", "\n").trim();
    if (!text) continue;
    if (read?.truncated) {
      emit({
        type: "notice",
        level: "warning",
        text: `The model sees only the first ${MAX_KB} KB of ${file}.`,
      });
    }
    return { file, text };
  }
  return undefined;
}
