import { randomBytes } from "node:crypto";

const MAX_NOTE = 8192;

/** It opens with a control character, so that ordinary output is never held back as a possible start. */
export function newMarker(): string {
  return `\x1e${randomBytes(12).toString("hex")}`;
}

/** The shell command that sends a note. `marker` and `note` are shell words. */
export function printNote(marker: string, note: string): string {
  return `printf '%s%s\\0' ${marker} ${note}`;
}

/** Parts a stream into plain output and notes, each a marker, some text and a NUL, however it is chunked. */
export class MarkerSplitter {
  private readonly marker: Buffer;
  private held: Buffer | undefined;

  constructor(
    marker: string,
    private readonly onOutput: (chunk: Buffer) => void,
    private readonly onNote: (note: string) => void,
  ) {
    this.marker = Buffer.from(marker);
  }

  push(chunk: Buffer): void {
    let rest = this.held ? Buffer.concat([this.held, chunk]) : chunk;
    this.held = undefined;
    for (let at = rest.indexOf(this.marker); at !== -1; at = rest.indexOf(this.marker)) {
      const start = at + this.marker.length;
      const length = rest.subarray(start, start + MAX_NOTE).indexOf(0);
      if (length === -1 && rest.length < start + MAX_NOTE) return this.holdFrom(rest, at);
      // A marker with no end in sight is only output.
      this.output(rest.subarray(0, length === -1 ? start : at));
      if (length !== -1) this.onNote(rest.toString("utf8", start, start + length));
      rest = rest.subarray(start + length + 1);
    }
    this.holdFrom(rest, this.possibleStart(rest));
  }

  end(): void {
    if (this.held) this.output(this.held);
    this.held = undefined;
  }

  private possibleStart(data: Buffer): number {
    for (let at = Math.max(0, data.length - this.marker.length + 1); at < data.length; at++) {
      if (data[at] === this.marker[0] && this.marker.indexOf(data.subarray(at)) === 0) return at;
    }
    return data.length;
  }

  private holdFrom(data: Buffer, at: number): void {
    if (at < data.length) this.held = Buffer.from(data.subarray(at));
    this.output(data.subarray(0, at));
  }

  private output(chunk: Buffer): void {
    if (chunk.length > 0) this.onOutput(chunk);
  }
}
