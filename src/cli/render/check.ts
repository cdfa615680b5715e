import type { EventOf } from "../../agent/events.js";
import type { Colours } from "./screen.js";

export function checkLines({ command, passed }: EventOf<"check">, { green, red }: Colours): string[] {
  return [`${passed ? green("✓") : red("✗")} ${command}`];
}
