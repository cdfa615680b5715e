#!/usr/bin/env node
// All that this file imports is loaded for `--help`, so commands import the rest when they run.
import { parseArguments } from "./arguments.js";
import { apply } from "./commands/apply.js";
import { chat } from "./commands/chat.js";
import { diff } from "./commands/diff.js";
import { doctor } from "./commands/doctor.js";
import { evaluate } from "./commands/eval.js";
import { fix } from "./commands/fix.js";
import { imageBuild } from "./commands/image-build.js";
import { prune } from "./commands/prune.js";
import { report } from "./commands/report.js";
import { resume } from "./commands/resume.js";
import { run } from "./commands/run.js";
import { runs } from "./commands/runs.js";
import { show } from "./commands/show.js";
import { undo } from "./commands/undo.js";

const COMMANDS = [
  run,
  chat,
  resume,
  fix,
  evaluate,
  runs,
  show,
  diff,
  undo,
  apply,
  report,
  doctor,
  imageBuild,
  prune,
];

const request = parseArguments(process.argv.slice(2), COMMANDS);
if ("text" in request) {
  process.stdout.on("error", () => {}).write(`${request.text}\n`);
} else {
  const { execute } = await import("./execute.js");
  await execute(request);
}
