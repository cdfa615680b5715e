/** Keeps the start and the end of a long text, and says how much is missing between them. */
export function clip(text: string, max: number): string {
  if (text.length <= max) return text.toWellFormed();
  const head = Math.floor(max * 0.4);
  const tail = max - head;
  return joinEnds(text.slice(0, head), text.length - max, text.slice(text.length - tail));
}

/** Joins two ends of a text. Half an emoji at a cut is left out with the rest. */
export function joinEnds(head: string, omitted: number, tail: string): string {
  const start = head.replace(/[\ud800-\udbff]$/, "");
  const end = tail.replace(/^[\udc00-\udfff]/, "");
  const count = omitted + head.length - start.length + tail.length - end.length;
  return `${start}\n[… ${count} characters left out …]\n${end}`.toWellFormed();
}

/** Keeps the start of one line. */
export function clipLine(line: string, max: number): string {
  if (line.length <= max) return line;
  const start = line.slice(0, max).replace(/[\ud800-\udbff]$/, "");
  return `${start}[… ${line.length - start.length} more characters]`;
}
