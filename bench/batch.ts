// Whole batches of the built command, with a model that answers at once.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { IMAGES } from "../scripts/engine/names.js";
import { inParallel } from "../src/eval/pool.js";
import { builtCli, cli } from "../test/support/cli.js";
import { call, say, startMessagesServer } from "../test/support/messages-server.js";
import { baselineRun } from "./baseline.js";
import { faster, type Row, time, within } from "./report.js";

const CONCURRENCY = 4;
const CHECK = "test -s 0.txt";

/** Every turn is a bash call, and one in five changes a file. */
const commandOf = (turn: number): string =>
  turn % 5 === 0 ? `echo $RANDOM >> ${turn}.txt` : `cat ${turn}.txt`;

export async function measure({ few = 20, many = 200, runs = 40, turns = 50 } = {}): Promise<Row[]> {
  const dir = mkdtempSync(join(tmpdir(), "sa-bench-"));
  const repo = join(dir, "repo");
  mkdirSync(repo);
  for (let file = 0; file < 100; file++)
    writeFileSync(join(repo, `${file}.txt`), `File ${file}\n`.repeat(20));
  builtCli();
  try {
    const [small, large] = [await ourBatch(dir, few, 2), await ourBatch(dir, many, 2)];
    const before = await ourBatch(dir, runs, turns);
    const commands = Array.from({ length: turns }, (_, index) => commandOf(index + 1));
    const { signal } = new AbortController();
    const theirs = await time(() =>
      inParallel(Array.from({ length: runs }), CONCURRENCY, signal, () => baselineRun(repo, commands)),
    );
    // On both sides of the baseline, since a shared machine's speed drifts over minutes.
    const ours = (before.ms + (await ourBatch(dir, runs, turns)).ms) / 2;
    return [
      within(`An attempt in a batch of ${many}, against one of ${few}`, large.ms / many, small.ms / few, 1.2),
      {
        ...within(
          `Peak memory in a batch of ${many}, against ${few}`,
          large.megabytes,
          small.megabytes,
          1.25,
        ),
        unit: "MB",
      },
      faster(`A batch of ${runs} ${turns}-turn runs, graded (the baseline is not)`, ours, theirs, 3),
    ];
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

async function ourBatch(
  dir: string,
  size: number,
  turns: number,
): Promise<{ ms: number; megabytes: number }> {
  const [list, hook, peak] = ["tasks.json", "hook.cjs", "peak"].map((name) => join(dir, name)) as [
    string,
    string,
    string,
  ];
  const tasks = Array.from({ length: size }, (_, id) => ({
    id,
    task: "Go",
    repo: "repo",
    check: CHECK,
    image: IMAGES.debian,
  }));
  writeFileSync(list, JSON.stringify(tasks));
  const record = `require("node:fs").writeFileSync(${JSON.stringify(peak)}, String(process.resourceUsage().maxRSS))`;
  writeFileSync(hook, `process.on("exit", () => ${record});`);
  const server = await startMessagesServer(
    ({ messages }) => {
      const turn = (messages.length + 1) / 2;
      return turn <= turns ? call("bash", { command: commandOf(turn) }) : say("Done.");
    },
    { keepRequests: false },
  );
  try {
    const env = { ...server.env, NODE_OPTIONS: `--require ${JSON.stringify(hook)}` };
    const args = [
      "eval",
      list,
      "--out",
      mkdtempSync(join(dir, "out-")),
      "--concurrency",
      String(CONCURRENCY),
    ];
    const ms = await time(async () => {
      const { stdout, stderr } = await cli(args, { env });
      if (!stdout.includes(`Passed ${size} of ${size}`)) throw new Error(stdout + stderr.slice(-2000));
    });
    return { ms, megabytes: (Number(readFileSync(peak, "utf8")) * 1024) / 1e6 };
  } finally {
    await server.close();
  }
}
