import { join, resolve } from "node:path";
import { outputFile } from "../runs/output-file.js";

export const REPORT_FILE = "report.html";

/** Whether `--out` names the page itself, rather than a folder for it. */
export function isPage(out: string): boolean {
  return /\.html?$/i.test(out);
}

/** Gives the page's absolute path. */
export async function writePage(out: string, page: AsyncIterable<string>): Promise<string> {
  const path = isPage(out) ? out : join(out, REPORT_FILE);
  const write = await outputFile(path, "--out");
  await write(page);
  return resolve(path);
}
