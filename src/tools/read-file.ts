import * as z from "zod";
import { clipLine } from "../agent/clip.js";
import { readFile } from "../sandbox/files.js";
import { decode, encodingOf, isBinary, numbered } from "./encoding.js";
import { isImage, MAX_IMAGE_MIB, showImage } from "./image.js";
import { builtinTool } from "./tool.js";

const MAX_LINES = 2000;
const MAX_LINE = 2000;
const MAX_PAGE = 48_000;
const MAX_BYTES = 256 * 1024;

export const readFileTool = builtinTool({
  name: "read_file",
  description: `Reads a text file, a page of at most ${MAX_LINES} lines at a time. Each line follows its number and a tab. It also shows you a PNG, JPEG, GIF or WebP image.`,
  readOnly: true,
  schema: z.strictObject({
    path: z.string().min(1).describe("Relative to the project's root, or absolute"),
    offset: z.int().min(1).optional().describe("The first line to read, from 1"),
    limit: z.int().min(1).optional().describe("How many lines to read"),
  }),
  async run({ path, offset = 1, limit = MAX_LINES }, { sandbox, redactor, signal }) {
    const { bytes, truncated } = await readFile(sandbox, path, {
      maxBytes: MAX_BYTES,
      fromLine: offset,
      signal,
    });
    if (offset === 1 && isImage(bytes)) {
      const maxBytes = MAX_IMAGE_MIB * 2 ** 20;
      const file = truncated ? await readFile(sandbox, path, { maxBytes, signal }) : { bytes, truncated };
      if (file.truncated)
        throw new Error(`${path} is an image of over ${MAX_IMAGE_MIB} MiB. Shrink it first.`);
      return showImage(file.bytes, path);
    }
    if (isBinary(bytes)) throw new Error(`${path} is binary, or UTF-16. Inspect it with bash.`);
    if (bytes.length === 0 && offset > 1) throw new Error(`${path} has fewer than ${offset} lines.`);
    if (bytes.length === 0) return `[${path} is empty]`;

    const whole = truncated ? bytes.subarray(0, bytes.lastIndexOf("\n") + 1 || undefined) : bytes;
    const text = redactor.text(decode(whole));
    const lines = text.replace(/\r?\n$/, "").split(/\r?\n/);
    const page = firstPage(lines, Math.min(limit, MAX_LINES));

    const last = offset + page.length - 1;
    const total = truncated ? "" : ` of ${offset + lines.length - 1}`;
    const notes = [
      ...(encodingOf(whole) === "latin1" ? ["[Not UTF-8: shown as Latin-1]"] : []),
      ...(truncated || page.length < lines.length
        ? [`[Lines ${offset}-${last}${total}. Continue with offset ${last + 1}]`]
        : []),
    ];
    return [numbered(page, offset), ...notes].join("\n");
  },
});

function firstPage(lines: readonly string[], limit: number): string[] {
  const page: string[] = [];
  let size = 0;
  for (const line of lines.slice(0, limit)) {
    const shown = clipLine(line, MAX_LINE);
    size += shown.length + 8;
    if (size > MAX_PAGE) break;
    page.push(shown);
  }
  return page;
}
