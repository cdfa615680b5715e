import { StringDecoder } from "node:string_decoder";
import { joinEnds } from "../agent/clip.js";
import type { RedactingStream, Redactor } from "../agent/redactor.js";
import { type Check, type CheckOptions, runCheck } from "../check/run.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { tidy } from "../tools/tidy.js";

/** In characters. */
export const MAX_CHECK_LOG = 4 * 2 ** 20;
/** Leaves room for the note of a cut, so that the log is not cut again. */
const KEPT = MAX_CHECK_LOG - 100;

/** Runs a check that grades, and gives its output as its file is to have it. */
export async function runLogged(sandbox: Sandbox, options: Omit<CheckOptions, "phase">): Promise<Check> {
  const log = new CheckLog(options.redactor);
  const check = await runCheck(sandbox, { ...options, phase: "after", onOutput: (chunk) => log.push(chunk) });
  return { ...check, output: log.end() };
}

/** A check's output for its file, which holds far more than a model is shown. Of a flood it keeps both ends. */
export class CheckLog {
  private readonly decoder = new StringDecoder("utf8");
  private readonly secrets: RedactingStream;
  private readonly half: number;
  private head = "";
  private tail = "";
  private received = 0;

  constructor(redactor: Redactor, max = KEPT) {
    this.secrets = redactor.stream();
    this.half = max / 2;
  }

  push(chunk: Buffer): void {
    this.add(this.secrets.push(this.decoder.write(chunk)));
  }

  end(): string {
    this.add(this.secrets.push(this.decoder.end()) + this.secrets.end());
    const tail = this.tail.slice(-this.half);
    const omitted = this.received - this.head.length - tail.length;
    return tidy(omitted > 0 ? joinEnds(this.head, omitted, tail) : this.head + tail);
  }

  private add(text: string): void {
    const room = this.half - this.head.length;
    this.received += text.length;
    this.head += text.slice(0, room);
    this.tail += text.slice(room);
    if (this.tail.length > 2 * this.half) this.tail = this.tail.slice(-this.half);
  }
}
