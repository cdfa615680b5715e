import type { Channel } from "../sandbox/sandbox.js";
import { pause } from "./api.js";

const BEAT_MS = 10_000;
const MAX_UNANSWERED = 2;
const REOPEN_MS = 1000;

/** Sends heartbeats until `signal` aborts. A connection that drops or falls silent is replaced. */
export async function holdLifeline(open: () => Promise<Channel>, signal: AbortSignal): Promise<never> {
  for (;;) {
    const channel = await open();
    let unanswered = 0;
    const beat = (): void => {
      if (++unanswered > MAX_UNANSWERED) channel.destroy();
      else channel.write("\n");
    };
    const timer = setInterval(beat, BEAT_MS);
    channel.on("data", () => (unanswered = 0)).on("end", () => channel.destroy());
    beat();
    if (!channel.closed) await new Promise((resolve) => channel.on("close", resolve));
    clearInterval(timer);
    await pause(REOPEN_MS, signal);
  }
}
