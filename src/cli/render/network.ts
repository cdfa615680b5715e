import type { EventOf } from "../../agent/events.js";
import type { Colours } from "./screen.js";

export function networkLines(event: EventOf<"network" | "published">, { dim, yellow }: Colours): string[] {
  if (event.type === "published") return [dim(`  port ${event.port} is at ${event.url}`)];
  return event.allowed ? [] : [`${yellow("!")} ${event.reason}`];
}
