// Archives too large for memory, between a script in a sandbox and a file that the host only stores.
import { addAbortSignal } from "node:stream";
import { deadline } from "./deadline.js";
import { sh } from "./quote.js";
import type { Channel, Sandbox } from "./sandbox.js";

const DEADLINE_MS = 30 * 60_000;
const CHUNK = 2 ** 20;
/** A channel has no exit status, so success is the last thing in the stream. */
const DONE = "transfer complete\n";

/** The part of a `FileHandle` that is needed. */
interface File {
  appendFile(data: Uint8Array): Promise<void>;
  read(into: Buffer, offset: number, length: number, position: number): Promise<{ bytesRead: number }>;
  stat(): Promise<{ size: number }>;
  truncate(size: number): Promise<void>;
}

export interface Transfer {
  /** Runs in the workspace root. */
  script: string;
  args?: readonly string[];
  signal: AbortSignal;
}

/** Fills an empty file with what the script prints. */
export async function download(
  sandbox: Sandbox,
  file: File,
  { stdin = Buffer.alloc(0), maxGb, ...transfer }: Transfer & { stdin?: Uint8Array; maxGb: number },
): Promise<void> {
  let size = 0;
  await exchange(sandbox, transfer, stdin.length, [stdin], async (chunk) => {
    size += chunk.length;
    if (size > maxGb * 2 ** 30) throw new Error(`it is over ${maxGb} GB`);
    await file.appendFile(chunk);
  });
  await file.truncate(size - DONE.length);
}

/** Gives the script the file as its input. */
export async function upload(sandbox: Sandbox, file: File, transfer: Transfer): Promise<void> {
  const { size } = await file.stat();
  async function* chunks(): AsyncGenerator<Buffer> {
    for (let at = 0; at < size; at += CHUNK) {
      const chunk = Buffer.allocUnsafe(CHUNK);
      yield chunk.subarray(0, (await file.read(chunk, 0, CHUNK, at)).bytesRead);
    }
  }
  if (size > 0) await exchange(sandbox, transfer, size, chunks(), async () => {});
}

/** The input is framed by its size, since not every back end can close a process's stdin. */
async function exchange(
  sandbox: Sandbox,
  { script, args = [], signal }: Transfer,
  size: number,
  input: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  take: (chunk: Buffer) => Promise<void>,
): Promise<void> {
  const framed = `cd "$1" && shift && head -c ${size} | { { ${script}\n} && cat >/dev/null; } && printf '${DONE}'`;
  const channel: Channel = await sandbox.open(sh(framed, sandbox.root, ...args));
  const { signal: stop, release } = deadline(DEADLINE_MS, AbortSignal.any([signal, sandbox.lost]));
  addAbortSignal(stop, channel);
  let ending = "";
  try {
    // If the script gives up, what it says tells more than the broken pipe.
    send(channel, input).catch(() => {});
    for await (const chunk of channel as AsyncIterable<Buffer>) {
      ending = (ending + chunk.subarray(-DONE.length).toString("latin1")).slice(-DONE.length);
      await take(chunk);
    }
  } catch (error) {
    throw stop.aborted ? stop.reason : error;
  } finally {
    release();
  }
  if (ending !== DONE) throw new Error(channel.stderr().trim().slice(-500) || "the transfer ended early");
}

async function send(
  channel: Channel,
  input: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
): Promise<void> {
  for await (const chunk of input) {
    if (chunk.length === 0) continue;
    await new Promise<void>((resolve, reject) =>
      channel.write(chunk, (error) => (error ? reject(error) : resolve())),
    );
  }
}
