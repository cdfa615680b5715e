#!/usr/bin/env node
import { parseArguments } from "./arguments.js";
import { COMMANDS } from "./commands/index.js";

const request = parseArguments(process.argv.slice(2), COMMANDS);
if ("text" in request) {
  process.stdout.on("error", () => {}).write(`${request.text}\n`);
} else {
  const { execute } = await import("./execute.js");
  await execute(request);
}
