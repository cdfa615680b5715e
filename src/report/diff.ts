import { clipLine } from "../agent/clip.js";
import { visible } from "../text/safe.js";
import { type Html, html } from "./html.js";
import { empty } from "./parts.js";

const MAX_LINE = 2000;

/** A git patch, a file at a time. It may have been cut anywhere. */
export function patchView(patch: string): Html {
  if (patch.trim() === "") return empty("Nothing was changed.");
  return html`${`\n${patch}`.split("\ndiff --git ").slice(1).map(fileView)}`;
}

function fileView(section: string): Html {
  const start = section.search(/\n(@@ |GIT binary patch|Binary files )/);
  const [names = "", ...headers] = (start === -1 ? section : section.slice(0, start)).split("\n");
  const body = start === -1 ? "" : section.slice(start + 1);
  const textual = body.startsWith("@@");
  const count = (sign: string): number => body.split(`\n${sign}`).length - 1;
  const notes = headers.filter((line) => /^(new|deleted|rename|copy|old) /.test(line));
  if (body && !textual) notes.push("binary");
  const renamed = headers.find((line) => /^(rename|copy) to /.test(line))?.replace(/^\w+ to /, "");
  // Unless the file moved, the line holds its name twice.
  const name = renamed ?? names.slice((names.length + 1) / 2).replace(/^("?)b\//, "$1");
  return html`<details class="block" open>
<summary><code>${name}</code><span class="meta">${notes.join(" · ").replace(/ file mode \d+/, "")}${textual && html` <ins>+${count("+")}</ins> <del>−${count("-")}</del>`}</span></summary>
${textual && hunksView(body)}</details>`;
}

/** Hunks, with the numbers that their lines have before and after. */
export function hunksView(hunks: string): Html {
  let [before, after] = [0, 0];
  const lines = hunks
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => {
      // A carriage return may be the whole of a change, so it is shown.
      const text = visible(clipLine(line, MAX_LINE));
      const [, from, to] = /^@@ -(\d+)\S* \+(\d+)/.exec(line) ?? [];
      if (from && to) [before, after] = [Number(from), Number(to)];
      const kind = { "+": "added", "-": "removed", " ": "kept" }[line.charAt(0)];
      if (!kind) return html`<div class="hunk">${text}</div>`;
      return html`<div class="${kind}" data-before="${kind !== "added" && before++}" data-after="${kind !== "removed" && after++}"><span>${text}</span></div>`;
    });
  return html`<div class="diff">${lines}</div>`;
}
