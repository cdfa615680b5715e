import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { call, httpError, say } from "../support/messages-server.js";
import { bash, scene } from "../support/run.js";

const TASK = "Count <everything> & say so,\n  word for word.";
const isSummary = (request) => !request.tools?.length;
const withoutCacheMarks = (value) =>
  JSON.stringify(value, (key, item) => (key === "cache_control" ? undefined : item));

/** Works for `turns` turns, and answers each request for a summary with `summary`. */
function worker(turns, step, summary: any = say("Counted a good deal.")) {
  let turn = 0;
  return (request) => (isSummary(request) ? summary : ++turn < turns ? step(turn) : say("Done."));
}

test("500 turns fit a small window, and each request extends the last between compactions", async () => {
  const first = [
    call("plan", { steps: [{ step: "Count them all", status: "in_progress" }] }),
    bash("touch made"),
  ];
  const { json, server } = await scene(
    worker(500, (turn) => first[turn - 1] ?? bash(`seq ${turn} ${turn + 150}`)),
    { contextWindow: 16_000 },
  );
  const { result, of } = await json(["run", TASK, "--max-turns", "500", "--max-cost", "1000"]);
  expect(server.rejections).toEqual([]);
  expect(result).toMatchObject({ status: "completed", turns: 500 });

  const turns = server.requests.filter((request) => !isSummary(request));
  const breaks = turns.slice(1).filter(({ system, tools, messages }, index) => {
    const before = turns[index];
    return (
      withoutCacheMarks([system, tools, messages.slice(0, before.messages.length)]) !==
      withoutCacheMarks([before.system, before.tools, before.messages])
    );
  });
  expect(breaks.length).toBeGreaterThan(5);
  expect(breaks).toHaveLength(of("compacted").length);
  for (const { messages } of breaks) {
    const all = JSON.stringify(messages);
    for (const kept of [
      JSON.stringify(TASK).slice(1, -1),
      "Count them all",
      "made",
      "Counted a good deal.",
      '"tool_result"',
    ])
      expect(all).toContain(kept);
    expect(all).not.toContain('"thinking"');
  }
  const paid = [...of("reply"), ...of("compacted")].reduce((sum, { cost_usd }) => sum + cost_usd, 0);
  expect(of("compacted")[0].cost_usd).toBeGreaterThan(0);
  expect(result.cost_usd).toBeCloseTo(paid);
}, 400_000);

test("huge outputs and a window that the server does not state are recovered from", async () => {
  const { json, server } = await scene(
    worker(12, (turn) => bash(`seq ${turn} 500000`)),
    { contextWindow: 12_000, modelInfo: false },
  );
  expect((await json(["run", TASK])).result).toMatchObject({ status: "completed", turns: 12 });
  expect(server.rejections.length).toBeGreaterThan(0);
  expect(server.rejections.filter((why) => !why.startsWith("prompt is too long"))).toEqual([]);
});

test("when summarising fails, the older turns are shortened without the model", async () => {
  const { json } = await scene(
    worker(30, (turn) => bash(`seq ${turn} 900`), httpError(403)),
    { contextWindow: 12_000 },
  );
  const { result, of } = await json(["run", TASK]);
  expect(result.status).toBe("completed");
  expect(of("compacted")[0].text).toContain("call bash");
  expect(of("notice")).toContainEqual(
    expect.objectContaining({ text: expect.stringContaining("Summarising failed") }),
  );
});

test("a task that can never fit ends the run rather than looping", async () => {
  const { json, server } = await scene(() => say("Done."), { contextWindow: 4000 });
  expect((await json(["run", "word ".repeat(10_000)])).result).toMatchObject({
    status: "limit",
    summary: expect.stringContaining("does not fit"),
  });
  expect(server.rejections.length).toBeLessThan(5);
});

test("the first turn's results fit the stated window too", async () => {
  const { json } = await scene([() => sleep(500, bash("seq 50000")), say("Done.")], {
    contextWindow: 16_000,
  });
  const { of } = await json(["run", TASK]);
  expect(of("tool_result")[0].text.length).toBeLessThan(8100);
  expect(of("compacted")).toEqual([]);
});
