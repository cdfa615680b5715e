import type { EventOf } from "../../agent/events.js";
import type { Colours } from "./screen.js";

export function networkLines(event: EventOf<"network" | "published">, colours: Colours): string[] {
  const { cyan, dim, yellow } = colours;
  if (event.type === "published") return [`${dim(`  port ${event.port} is at`)} ${cyan(event.url)}`];
  return event.allowed ? [] : [`${yellow("!")} ${event.reason}`];
}
