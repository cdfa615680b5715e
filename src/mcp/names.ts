import { createHash } from "node:crypto";

const MAX_NAME = 64;
const HASH = 8;

/** A name that model services take and that is not in `taken`. It is the same on every run, so a cache holds. */
export function toolName(server: string, tool: string, taken: ReadonlySet<string>): string {
  const safe = (text: string): string => text.replace(/[^\w-]/g, "_");
  let name = `mcp__${safe(server)}__${safe(tool)}`;
  for (let round = 0; name.length > MAX_NAME || taken.has(name); round++) {
    const hash = createHash("sha256")
      .update(JSON.stringify([server, tool, round]))
      .digest("hex");
    const readable = `mcp__${safe(server).slice(0, 16)}__${safe(tool)}`;
    name = `${readable.slice(0, MAX_NAME - HASH - 1)}_${hash.slice(0, HASH)}`;
  }
  return name;
}
