import type { Colours } from "./screen.js";

/** Colours the lines of a unified diff, which must already be safe to print. */
export function colouredDiff(lines: readonly string[], { bold, cyan, green, red }: Colours): string[] {
  let inHeader = false;
  return lines.map((line) => {
    if (line.startsWith("diff ")) inHeader = true;
    if (line.startsWith("@@")) {
      inHeader = false;
      return cyan(line);
    }
    if (inHeader) return bold(line);
    if (line.startsWith("+")) return green(line);
    return line.startsWith("-") ? red(line) : line;
  });
}
