// All that this file imports is loaded for `--help`, so commands import the rest when they run.
import type { Command } from "../command.js";
import { apply } from "./apply.js";
import { chat } from "./chat.js";
import { completion } from "./completion.js";
import { diff } from "./diff.js";
import { doctor } from "./doctor.js";
import { evaluate } from "./eval.js";
import { fix } from "./fix.js";
import { imageBuild } from "./image-build.js";
import { prune } from "./prune.js";
import { report } from "./report.js";
import { resume } from "./resume.js";
import { run } from "./run.js";
import { runs } from "./runs.js";
import { show } from "./show.js";
import { undo } from "./undo.js";

const WORK = [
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

export const COMMANDS: readonly Command[] = [...WORK, completion(WORK)];
