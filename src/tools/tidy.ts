/** Moves to the first column, as a carriage return does. */
const HOME = /\x1b\[[01]?G/g;
/** A control sequence, a title or link, or a short escape. */
const ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\ufffd]+/g;

/** The text as a terminal would leave it: no colours, and only the last drawing of a redrawn line. */
export function tidy(raw: string): string {
  const lines = raw.replace(HOME, "\r").replace(ESCAPE, "").split("\n");
  return lines.map(lastDrawing).join("\n").replace(UNPRINTABLE, "\ufffd").toWellFormed();
}

function lastDrawing(line: string): string {
  const last = line.includes("\r") ? (line.split("\r").findLast(Boolean) ?? "") : line;
  if (!last.includes("\b")) return last;
  const cells: string[] = [];
  let column = 0;
  for (const character of last) {
    if (character === "\b") column = Math.max(0, column - 1);
    else cells[column++] = character;
  }
  return cells.join("");
}
