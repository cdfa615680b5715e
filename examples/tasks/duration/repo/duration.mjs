const SECONDS = { h: 3600, m: 60, s: 1 };

/** Reads text such as "45s" or "1h30m" as seconds. */
export function parseDuration(text) {
  const part = /(\d+)([hms])/.exec(text);
  return part ? Number(part[1]) * SECONDS[part[2]] : 0;
}
