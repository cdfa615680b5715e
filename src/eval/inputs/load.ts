import { realpath, stat } from "node:fs/promises";
import { basename, dirname, resolve } from "node:path";
import { RunError } from "../../agent/errors.js";
import { digestOf } from "../digest.js";
import { harborFolders, readHarborTask } from "../harbor/task.js";
import type { Manifest } from "../records.js";
import { swebenchTask } from "../swebench/task.js";
import { type Entry, Problems } from "./entry.js";
import { LISTED_FIELDS, listedReader } from "./listed.js";
import { fieldName, type Row } from "./row.js";
import { readRows } from "./rows.js";

const MAX_ID = 200;

export interface TaskList {
  name: string;
  format: Manifest["format"];
  entries: Entry[];
  /** Whatever the list names that no agent may see, itself included. */
  hidden: string[];
  /** Fields that it has and that mean nothing here. */
  unused: string[];
}

/** Reads and checks a whole list, in whichever format it is. Throws every problem at once. */
export async function loadTasks(path: string): Promise<TaskList> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats) throw new RunError("invalid", `There is no task list or folder of tasks at ${resolve(path)}.`);
  const problems = new Problems();
  const folder = stats.isDirectory() ? path : basename(path) === "task.toml" ? dirname(path) : undefined;
  const list = folder ? await fromFolders(folder, problems) : await fromRows(path, stats.isFile(), problems);
  checkIds(list.entries, problems);
  problems.throwIfAny();
  if (list.entries.length === 0) throw new RunError("invalid", `${path} has no tasks.`);
  const own = stats.isFile() ? [await realpath(path)] : [];
  const hidden = [...new Set([...own, ...list.entries.flatMap((entry) => entry.hidden)])];
  return { ...list, name: basename(resolve(folder ?? path)), hidden };
}

type Read = Pick<TaskList, "format" | "entries" | "unused">;

async function fromFolders(root: string, problems: Problems): Promise<Read> {
  const entries: Entry[] = [];
  for (const { dir, id, file } of await harborFolders(root)) {
    const entry = await problems.try(file, () => readHarborTask(dir, id));
    if (entry) entries.push({ ...entry, where: file });
  }
  return { format: "harbor", entries, unused: [] };
}

async function fromRows(path: string, isFile: boolean, problems: Problems): Promise<Read> {
  const rows = await readRows(path);
  const names = new Set(rows.flatMap(({ fields }) => fields.map(([name]) => fieldName(name))));
  const swebench = names.has("instance_id") && !names.has("check");
  const read = swebench ? swebenchEntry : listedReader(isFile ? dirname(path) : ".");
  const entries: Entry[] = [];
  for (const row of rows) {
    const where = `${path}, ${row.place}`;
    const entry = await problems.try(where, () => read(recordOf(row)));
    if (entry) entries.push({ ...entry, where });
  }
  const unused = swebench ? [] : [...names].filter((name) => !LISTED_FIELDS.includes(name));
  return { format: swebench ? "swebench" : "tasks", entries, unused };
}

function recordOf({ fields }: Row): Record<string, unknown> {
  const record = new Map<string, unknown>();
  for (const [written, value] of fields) {
    const name = fieldName(written);
    if (record.has(name)) throw new RunError("invalid", `${name.slice(0, 60)} is given twice. Keep one.`);
    record.set(name, value);
  }
  return Object.fromEntries(record);
}

function swebenchEntry({
  fail_to_pass,
  pass_to_pass,
  ...rest
}: Record<string, unknown>): Omit<Entry, "where"> {
  const task = swebenchTask({ ...rest, FAIL_TO_PASS: fail_to_pass, PASS_TO_PASS: pass_to_pass });
  // One release holds these as lists, and another as JSON in a string.
  const tests = [fail_to_pass, pass_to_pass].map((list): unknown =>
    typeof list === "string" ? JSON.parse(list) : list,
  );
  const { test_patch, eval_script, log_parser, patch } = rest;
  const digest = digestOf([
    task.prompt,
    task.project,
    task.settings,
    tests,
    test_patch,
    eval_script,
    log_parser,
    patch,
  ]);
  return { task, digest, hidden: [] };
}

function checkIds(entries: readonly Entry[], problems: Problems): void {
  const seen = new Map<string, string>();
  for (const { task, where } of entries) {
    const { id } = task;
    const earlier = seen.get(id.normalize());
    if (id.length > MAX_ID) problems.add(where, `id must have at most ${MAX_ID} characters.`);
    else if (/\p{Cc}|\p{Cs}/u.test(id))
      problems.add(where, "id must be one line, with no control character.");
    else if (earlier) problems.add(where, `id "${id}" is taken, by ${earlier}. Give each task its own.`);
    else seen.set(id.normalize(), where);
  }
}
