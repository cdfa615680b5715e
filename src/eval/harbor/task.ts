import { createReadStream, existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { parse, TomlError } from "smol-toml";
import { RunError } from "../../agent/errors.js";
import { checkedTask, MAX_TASK_MB } from "../../config/task.js";
import { readText } from "../../config/text.js";
import { digestOfItems, itemsIn } from "../folders.js";
import type { Entry } from "../inputs/entry.js";
import { adaptApt } from "./apt.js";
import { type Config, configSchema, cutsOffTests, settingsIn, unsupportedIn } from "./config.js";
import { harborGrader, harborSolution } from "./verifier.js";

const CONFIG = "task.toml";
const MAX_DEPTH = 3;

/** The task that `root` is, or those beneath it. A task's id is its folder's path. */
export async function harborFolders(root: string): Promise<{ dir: string; id: string; file: string }[]> {
  async function find(path: string[]): Promise<string[]> {
    const dir = join(root, ...path);
    // With either file it is a task, so that one that lacks the other is reported and not passed over.
    if ([CONFIG, "instruction.md"].some((name) => existsSync(join(dir, name)))) return [path.join("/")];
    if (path.length === MAX_DEPTH) return [];
    const found: string[] = [];
    for (const name of (await readdir(dir).catch((): string[] => [])).sort()) {
      if (!name.startsWith(".") && name !== "node_modules") found.push(...(await find([...path, name])));
    }
    return found;
  }
  const paths = await find([]);
  if (paths.length === 0) {
    throw new RunError(
      "invalid",
      `${root} has no Harbor task (a folder with a ${CONFIG}). To run a task list, name its file.`,
    );
  }
  return paths.map((path) => ({
    dir: resolve(root, path),
    id: path || basename(resolve(root)),
    file: join(root, path, CONFIG),
  }));
}

export async function readHarborTask(dir: string, id: string): Promise<Omit<Entry, "where">> {
  const has = (path: string): boolean => existsSync(join(dir, path));
  const config = await readConfig(dir);
  const settings = settingsIn(config);
  const composed = has("environment/docker-compose.yaml") || has("environment/docker-compose.yml");
  const need = unsupportedIn(config) ?? (composed ? "Docker Compose" : undefined);
  if (!settings.image) settings.dockerfile = join(dir, "environment", "Dockerfile");
  if (!need) {
    if (!has("tests/test.sh")) throw new RunError("invalid", "the task has no tests/test.sh.");
    if (!settings.image && !has("environment/Dockerfile")) {
      throw new RunError(
        "invalid",
        "the task has neither environment.docker_image nor environment/Dockerfile.",
      );
    }
  }
  return {
    task: {
      id,
      prompt: need ? "" : withoutCanary(checkedTask(await textIn(dir, "instruction.md"))),
      project: { kind: "image", root: config.environment.workdir, user: { uid: 0, gid: 0 } },
      settings,
      prepare: adaptApt,
      solution: has("solution/solve.sh") ? harborSolution(dir, config) : undefined,
      grader: harborGrader(dir, config),
    },
    digest: (await digestOfItems(dir, await itemsIn(dir))).slice(0, 32),
    hidden: [],
    testsCutOff: cutsOffTests(config),
    unsupported: need && `the task needs ${need}, which is not supported.`,
  };
}

/** Benchmarks mark their files with a comment, to find them in training data. It is no part of the task. */
function withoutCanary(instruction: string): string {
  return instruction.replace(/^(?:\s*(?:<!--|#).*canary.*\n)+/i, "").trim();
}

async function readConfig(dir: string): Promise<Config> {
  try {
    return configSchema.parse(parse(await textIn(dir, CONFIG)));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    throw new RunError(
      "invalid",
      `line ${error.line} is not valid TOML: ${error.message.split("\n")[0]?.replace(/^.*?: /, "")}.`,
    );
  }
}

async function textIn(dir: string, name: string): Promise<string> {
  const path = join(dir, name);
  if (!(await stat(path).catch(() => undefined))?.isFile())
    throw new RunError("invalid", `the task has no ${name}.`);
  return readText(createReadStream(path), name, MAX_TASK_MB);
}
