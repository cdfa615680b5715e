import { z } from "zod";
import { writeFile } from "../sandbox/files.js";
import { builtinTool } from "./tool.js";

export const MAX_FILE = 16 * 1024 * 1024;

export const writeFileTool = builtinTool({
  name: "write_file",
  description:
    "Creates a file, with any missing folders, or replaces all of one. To change part of a file, use edit_file.",
  schema: z.strictObject({
    path: z.string().min(1).describe("Relative to the project's root, or absolute"),
    content: z.string().max(MAX_FILE),
  }),
  async run({ path, content }, { sandbox }) {
    const bytes = Buffer.from(content);
    const { created } = await writeFile(sandbox, path, bytes);
    return `${created ? "Created" : "Replaced"} ${path} (${bytes.length} bytes).`;
  },
});
