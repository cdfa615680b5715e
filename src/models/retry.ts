import { type Failure, isTransient } from "./failures.js";

/** With these delays, about three minutes of trying. */
export const MAX_TRIES = 10;
/** A server that has never answered is more likely a wrong address than an outage. */
const MAX_TRIES_UNREACHED = 3;
const FIRST_DELAY_MS = 500;
const MAX_DELAY_MS = 60_000;

/** How long to wait after failed try number `tries`, or undefined to give up. */
export function retryDelay(failure: Failure, tries: number, reached: boolean): number | undefined {
  if (!isTransient(failure) || tries >= (reached ? MAX_TRIES : MAX_TRIES_UNREACHED)) return undefined;
  // The jitter keeps the attempts of a batch from all coming back at once.
  const backOff = FIRST_DELAY_MS * 2 ** (tries - 1) * (1 - Math.random() / 4);
  return Math.round(Math.min(askedDelay(failure.headers) ?? backOff, MAX_DELAY_MS));
}

function askedDelay(headers: Headers | undefined): number | undefined {
  const after = headers?.get("retry-after") ?? "";
  const delay = [
    Number.parseFloat(headers?.get("retry-after-ms") ?? ""),
    Number.parseFloat(after) * 1000,
    Date.parse(after) - Date.now(),
  ].find((ms) => !Number.isNaN(ms));
  return delay !== undefined && delay >= 0 ? delay : undefined;
}
