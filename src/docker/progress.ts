import { addAbortSignal, type Readable } from "node:stream";
import * as z from "zod";

/** A compiler can be silent for long, so this is a deadline for a hang. */
const SILENCE_MS = 15 * 60_000;
const LONGEST_MESSAGE = 1 << 20;

const messageSchema = z
  .object({
    stream: z.string(),
    status: z.string(),
    id: z.string(),
    error: z.string(),
    errorDetail: z.object({ message: z.string().optional() }),
  })
  .partial();

/**
 * Reads the engine's account of a pull or a build, a line of text at a time. The engine answers 200 and reports a
 * failure inside the stream, which dockerode's `followProgress` takes for success.
 */
export async function readProgress(
  request: (signal: AbortSignal) => Promise<NodeJS.ReadableStream>,
  signal: AbortSignal,
  onLine: (line: string) => void,
): Promise<void> {
  const silence = new AbortController();
  const timer = setTimeout(
    () => silence.abort(new Error(`the engine was silent for ${SILENCE_MS / 60_000} minutes`)),
    SILENCE_MS,
  );
  const either = AbortSignal.any([signal, silence.signal]);
  let previous = "";
  try {
    const stream = addAbortSignal(either, (await request(either)) as Readable).setEncoding("utf8");
    for await (const json of lines(stream)) {
      timer.refresh();
      for (const line of describe(json)) {
        if (line !== previous) onLine(line);
        previous = line;
      }
    }
  } catch (error) {
    throw either.aborted ? either.reason : error;
  } finally {
    clearTimeout(timer);
  }
}

async function* lines(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of chunks) {
    const parts = (rest + chunk).split("\n");
    rest = parts.pop() ?? "";
    if (rest.length > LONGEST_MESSAGE) throw new Error("the engine sent a progress message of over 1 MiB");
    yield* parts;
  }
  yield rest;
}

function describe(json: string): string[] {
  if (!json.trim()) return [];
  const { stream, status, id, error, errorDetail } = messageSchema.parse(JSON.parse(json));
  if (error || errorDetail) throw new Error((error || errorDetail?.message || "no reason was given").trim());
  const text = stream ?? (id && status ? `${id}: ${status}` : (status ?? ""));
  return text
    .replace(/\x1b\[[\d;]*m/g, "")
    .split(/[\r\n]+/)
    .map((line) => line.trim())
    .filter(Boolean);
}
