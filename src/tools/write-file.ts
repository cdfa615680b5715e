import * as z from "zod";
import { readToChange } from "../sandbox/files.js";
import { applyChange, MAX_FILE } from "./change.js";
import { isBinary } from "./encoding.js";
import { builtinTool } from "./tool.js";

const MAX_COMPARED = 1024 * 1024;

export const writeFileTool = builtinTool({
  name: "write_file",
  description:
    "Creates a file, with any missing folders, or replaces all of one. To change part of a file, use edit_file.",
  schema: z.strictObject({
    path: z.string().min(1).describe("Relative to the project's root, or absolute"),
    content: z.string().max(MAX_FILE),
  }),
  async run({ path, content }, env) {
    const { sandbox, signal } = env;
    // Whatever stops the read is either no obstacle, or is reported by the write.
    const old = await readToChange(sandbox, path, { maxBytes: MAX_COMPARED, signal }).catch(() => {});
    signal.throwIfAborted();
    const before = old && !old.truncated && !isBinary(old.bytes) ? old : undefined;
    const after = Buffer.from(content);
    const report = (created: boolean): string =>
      `${created ? "Created" : "Replaced"} ${path} (${after.length} bytes).`;
    return applyChange({ path, before, after, report }, env);
  },
});
