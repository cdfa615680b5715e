// npm run engine -- tsx scripts/picture.ts: runs the demo in a terminal, and draws what it left there as docs/demo.svg.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { packagePath } from "../src/package.js";

const COLUMNS = 108;
const [CELL, ROW, MARGIN] = [7.8, 18, 18];
const COLOURS: Record<string, string> = { 31: "#ff7b72", 32: "#7ee787", 33: "#e3b341", 36: "#79c0ff" };

const raw = execFileSync(
  "script",
  ["-qec", `stty cols ${COLUMNS} rows 50; tsx scripts/demo.ts`, "/dev/null"],
  {
    cwd: packagePath(),
    encoding: "utf8",
    env: { ...process.env, CI: "", NO_COLOR: "", TERM: "xterm-256color" },
  },
);
// The live rows, and the codes that erase them, leave nothing behind.
const shown = raw.replace(/\x1b\[\?7l[^]*?\x1b\[\?7h\r\n|\r\x1b\[\d+A\x1b\[J|\r/g, "");
const text = shown
  .slice(0, shown.lastIndexOf("\nIn the container"))
  .replace(/\S*\/split-bill/, "…/split-bill")
  .trimEnd();

const rows: string[] = [""];
let [colour, bold, dim, column] = ["", false, false, 0];
for (const [, code, piece = ""] of text.matchAll(/\x1b\[(\d+)m|(\n|[^\x1b\n ]+ ?| +)/g)) {
  if (code === "1") bold = true;
  else if (code === "2") dim = true;
  else if (code === "22") bold = dim = false;
  else if (code) colour = COLOURS[code] ?? "";
  if (piece === "\n" || column + piece.trimEnd().length > COLUMNS) {
    rows.push("");
    column = 0;
  }
  if (piece.trim()) {
    const fill = colour || (dim ? "#8b949e" : "");
    const style = `${fill && ` fill="${fill}"`}${bold ? ' font-weight="bold"' : ""}`;
    const escaped = piece.trimEnd().replaceAll("&", "&amp;").replaceAll("<", "&lt;");
    rows.push(`${rows.pop()}<tspan x="${(MARGIN + column * CELL).toFixed(1)}"${style}>${escaped}</tspan>`);
  }
  if (piece !== "\n") column += piece.length;
}

const [width, height] = [Math.ceil(COLUMNS * CELL) + 2 * MARGIN, rows.length * ROW + 2 * MARGIN];
writeFileSync(
  packagePath("docs", "demo.svg"),
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="13" fill="#e6edf3">
<rect width="100%" height="100%" rx="8" fill="#0d1117"/>
${rows.map((row, index) => row && `<text y="${MARGIN + 13 + index * ROW}">${row}</text>\n`).join("")}</svg>\n`,
);
