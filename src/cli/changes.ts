// The actions of diff, undo and apply.
import { isUtf8 } from "node:buffer";
import { isAbsolute, relative } from "node:path";
import { EXIT_CODES, RunError } from "../agent/errors.js";
import { findRun, listRuns, type StoredRun } from "../runs/store.js";
import { counted } from "../text/format.js";
import { plainValue, visible } from "../text/safe.js";
import { listed } from "../workspace/names.js";
import { only } from "../workspace/net.js";
import {
  applyRun,
  hasCheckpoints,
  redoRun,
  storedChanges,
  storedPatch,
  undoRun,
} from "../workspace/stored.js";
import { Conflict, type OnEdited, type Outcome } from "../workspace/undo.js";
import type { Context } from "./context.js";
import { colouredDiff } from "./render/diff.js";
import { changedFileLines } from "./render/summary.js";

export async function showDiff(context: Context): Promise<void> {
  const { output } = context;
  const run = await chosenRun(context);
  const paths = await chosenPaths(context, run);
  const patch = await storedPatch(run.dir, paths);
  if (output.json) {
    const encoding = isUtf8(patch) ? "utf8" : "base64";
    const changed_files = only(await storedChanges(run.dir), paths);
    output.report({ type: "diff", run_id: run.id, changed_files, encoding, patch: patch.toString(encoding) });
  } else if (patch.length === 0) output.err.print(`Run ${run.id} has no changes to show.`);
  else if (process.stdout.isTTY) {
    const lines = visible(patch.toString()).split("\n").slice(0, -1);
    output.out.print(colouredDiff(lines, output.out.colours).join("\n"));
  } else process.stdout.write(patch);
}

export async function undoChanges(context: Context): Promise<number> {
  const { redo, turn, path, force } = context.flags;
  if (turn !== undefined && !/^\d{1,9}$/.test(String(turn))) {
    throw new RunError("invalid", "--turn must be a turn's number, or 0 for the start.");
  }
  if (redo && (turn !== undefined || path !== undefined || force)) {
    throw new RunError(
      "invalid",
      "--redo takes back the whole of the last undo. Leave out --turn, --path and --force.",
    );
  }
  const onEdited = onEditedOf(context);
  const run = await chosenRun(context);
  if (redo) {
    const work = redoRun(run.dir, onEdited === "skip" ? "skip" : "refuse");
    return report(context, run, work, { type: "redo", did: "Took back the undo", back: "undo" });
  }
  const work = undoRun(run.dir, {
    turn: Number(turn ?? 0),
    paths: await chosenPaths(context, run),
    onEdited,
  });
  const did = Number(turn) > 0 ? `Went back to the end of turn ${Number(turn)}` : "Undid the run";
  return report(context, run, work, { type: "undo", did, back: "undo --redo" });
}

export async function applyChanges(context: Context): Promise<number> {
  const onEdited = onEditedOf(context);
  const run = await chosenRun(context);
  const to = context.flags.repo === undefined ? undefined : context.repo;
  const work = applyRun(run.dir, { paths: await chosenPaths(context, run), onEdited, to });
  const back = (to ?? run.started.repo) === run.started.repo ? "undo" : undefined;
  return report(context, run, work, { type: "apply", did: "Applied the run", back });
}

/** A run that was refused before it had a workspace is not the one that the user means. */
async function chosenRun({ operands: [id], repo }: Context): Promise<StoredRun> {
  const latest = id === undefined ? (await listRuns(repo)).find(({ dir }) => hasCheckpoints(dir)) : undefined;
  return latest ?? findRun(id, repo);
}

async function chosenPaths({ flags }: Context, run: StoredRun): Promise<string[] | undefined> {
  if (!Array.isArray(flags.path)) return undefined;
  const paths = flags.path.map((path) => (isAbsolute(path) ? relative(run.started.repo, path) : path));
  const changes = await storedChanges(run.dir);
  const unknown = paths.filter((path) => only(changes, [path]).length === 0);
  if (unknown.length === 0) return paths;
  throw new RunError(
    "invalid",
    `Run ${run.id} did not change ${listed(unknown)}. See \`sandbox-agent diff ${run.id}\`.`,
  );
}

function onEditedOf({ flags }: Context): OnEdited {
  if (flags.force && flags["skip-edited"])
    throw new RunError("invalid", "Give --force or --skip-edited, not both.");
  return flags.force ? "overwrite" : flags["skip-edited"] ? "skip" : "refuse";
}

async function report(
  { output }: Context,
  run: StoredRun,
  work: Promise<Outcome>,
  { type, did, back }: { type: string; did: string; back: string | undefined },
): Promise<number> {
  const { dim, yellow } = output.out.colours;
  const { changed, left, earlier } = await work.catch((error: unknown) => {
    if (!(error instanceof Conflict)) throw error;
    const force = error.edited.length > 0 && type !== "redo" ? ", or --force to overwrite them" : "";
    throw new RunError(error.status, `${error.message} Add --skip-edited to leave those files${force}.`);
  });
  const lines = changed.length === 0 ? [`Nothing to ${type} for run ${run.id}.`] : [];
  if (changed.length > 0) {
    lines.push(
      `${did}: ${counted(changed.length, "file")} changed.`,
      ...changedFileLines(plainValue(changed), output.out.colours),
    );
  }
  if (left.length > 0) lines.push(`${yellow("!")} Left as they are: ${visible(listed(left, 50))}.`);
  if (changed.length > 0 && back) lines.push(dim(`To take this back: sandbox-agent ${back} ${run.id}`));
  if (earlier) lines.push(dim(`The earlier versions are in ${visible(earlier)}.`));
  output.report({ type, run_id: run.id, changed_files: changed, left, earlier }, ...lines);
  return EXIT_CODES.completed;
}
