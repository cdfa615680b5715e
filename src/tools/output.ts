import { StringDecoder } from "node:string_decoder";
import { joinEnds } from "../agent/clip.js";
import type { RedactingStream, Redactor } from "../agent/redactor.js";
import { tidy } from "./tidy.js";

const HEAD = 10_000;
const TAIL = 20_000;
/** More is kept than shown, since redrawn lines and colours shrink when tidied. */
const RAW = 256 * 1024;
const MAX_LIVE = 256 * 1024;

/** Collects a command's output as text, keeping its head and tail in bounded memory. */
export class Output {
  private readonly decoder = new StringDecoder("utf8");
  private readonly secrets: RedactingStream;
  private head = "";
  private readonly tail = new Ring();
  private dropped = 0;
  private received = 0;
  private shown = 0;

  constructor(
    private readonly redactor: Redactor,
    private readonly onText?: (text: string) => void,
  ) {
    this.secrets = redactor.stream();
  }

  push(chunk: Buffer): void {
    this.add(this.secrets.push(this.decoder.write(chunk)));
  }

  /** Call when no more will come. */
  end(): string {
    this.add(this.secrets.push(this.decoder.end()) + this.secrets.end());
    const text = this.drain();
    // The end is where a failure is explained, so whoever watched must see it too.
    const unseen = this.received - this.shown;
    if (unseen > 0)
      this.onText?.(joinEnds("", Math.max(0, unseen - TAIL), text.slice(-Math.min(unseen, TAIL))));
    this.shown = this.received;
    return text;
  }

  /** What has come since the last time. */
  drain(): string {
    const { dropped } = this;
    const rest = this.tail.take();
    // Again, since colours may have broken up a secret.
    const clean = (raw: string): string => this.redactor.text(tidy(raw));
    const head = clean(dropped > 0 ? this.head : this.head + rest);
    const tail = dropped > 0 ? clean(rest) : "";
    this.head = "";
    this.dropped = 0;
    if (dropped === 0 && head.length <= HEAD + TAIL) return head;
    const start = head.slice(0, HEAD);
    const end = (dropped > 0 ? tail : head).slice(-TAIL);
    return joinEnds(start, dropped + head.length + tail.length - start.length - end.length, end);
  }

  private add(text: string): void {
    if (text === "") return;
    this.received += text.length;
    if (this.shown < MAX_LIVE) {
      this.shown = this.received;
      this.onText?.(text);
    }
    const room = RAW - this.head.length;
    this.head += text.slice(0, room);
    if (text.length > room) this.dropped += this.tail.push(text.slice(room));
  }
}

/** The latest text, as UTF-16 in one buffer. As strings, a flood would outlive collections and swell the heap. */
class Ring {
  private buffer: Buffer | undefined;
  /** In characters, since it was last emptied. */
  private written = 0;

  /** Returns how many characters were pushed out. */
  push(text: string): number {
    this.buffer ??= Buffer.allocUnsafe(2 * RAW);
    const before = Math.max(0, this.written - RAW);
    for (let at = 0; at < text.length; ) {
      const count = this.buffer.write(text.slice(at), 2 * (this.written % RAW), "utf16le") / 2;
      at += count;
      this.written += count;
    }
    return Math.max(0, this.written - RAW) - before;
  }

  take(): string {
    const { buffer, written } = this;
    this.buffer = undefined;
    this.written = 0;
    if (!buffer) return "";
    const end = 2 * (written % RAW);
    return (written < RAW ? "" : buffer.toString("utf16le", end)) + buffer.toString("utf16le", 0, end);
  }
}
