import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { docker, IMAGES } from "../support/engine.js";
import { folder, repository } from "../support/folders.js";
import {
  call,
  calls,
  cutCall,
  dropSocket,
  errorEvent,
  httpError,
  say,
  stall,
  stop,
  toolResults,
  withUsage,
} from "../support/messages-server.js";
import { bash, containersOf, expectNoContainer, scene } from "../support/run.js";

const started = ({ events }) => events.some((event) => event.type === "tool_output");

describe("a run", () => {
  test("answers a plain question with the answer alone on stdout", async () => {
    const { text } = await scene([say("Forty-two.")]);
    const { code, stdout, stderr } = await text(["run", "What is the answer?"]);
    expect({ code, stdout }).toEqual({ code: 0, stdout: "Forty-two.\n" });
    expect(stderr).toMatch(/Completed · 1 turn/);
    expect(stderr).not.toContain("\x1b");
  });

  test.each([IMAGES.debian, IMAGES.busybox])(
    "runs calls in order and reports the changes, on %s",
    async (image) => {
      const { json, repo, server } = await scene([
        calls(
          ["edit_file", { path: "a.txt", old_text: "one", new_text: "two" }],
          ["bash", { command: "cp a.txt b.txt" }],
        ),
        say("Done."),
      ]);
      const { code, result, of } = await json(["run", "Change it", "--image", image]);
      expect(server.rejections).toEqual([]);
      expect(code).toBe(0);
      expect(readFileSync(join(repo, "b.txt"), "utf8")).toBe("two\n");
      expect(result).toMatchObject({
        type: "result",
        version: 1,
        status: "completed",
        exit_code: 0,
        summary: "Done.",
        turns: 2,
      });
      expect(result.changed_files).toEqual([
        { path: "a.txt", change: "modified" },
        { path: "b.txt", change: "added" },
      ]);
      expect(result.cost_usd).toBeCloseTo(of("reply")[0].cost_usd + of("reply")[1].cost_usd);
      expect(await containersOf(result.run_id)).toEqual([]);
    },
  );

  test("gives the model its mistakes as errors to correct", async () => {
    const { json, server } = await scene([
      calls(
        ["teleport", {}],
        ["read_file", {}],
        ["bash", { command: "exit 3" }],
        ["read_file", { path: "a.txt", offset: "1" }],
      ),
      say("Done."),
    ]);
    expect((await json(["run", "Go"])).code).toBe(0);
    expect(toolResults(server.requests[1])).toEqual([
      { is_error: true, text: expect.stringContaining('no tool "teleport"') },
      { is_error: true, text: expect.stringContaining("path") },
      { is_error: true, text: expect.stringContaining("Exit code 3") },
      { is_error: false, text: expect.stringContaining("one") },
    ]);
  });

  test("puts AGENTS.md in the prompt, and follows no link to the host for it", async () => {
    const repo = repository({ "CLAUDE.md": "Use tabs." });
    symlinkSync(join(folder({ key: "HOST SECRET" }), "key"), join(repo, "AGENTS.md"));
    const linked = await scene([say("Yes.")], { repo });
    await linked.json(["run", "Go"]);
    expect(JSON.stringify(linked.server.requests[0].system)).toContain("Use tabs.");
    expect(JSON.stringify(linked.server.requests[0])).not.toContain("HOST SECRET");

    const both = await scene([say("Yes.")], {
      repo: repository({
        "AGENTS.md": Buffer.from("\ufeffUse spaces.", "utf16le"),
        "CLAUDE.md": "Use tabs.",
      }),
    });
    await both.json(["run", "Go"]);
    expect(JSON.stringify(both.server.requests[0].system)).toContain("Use spaces.");
  });

  test("does not run a call that was cut off, nor run one twice after a retry", async () => {
    const append = bash("echo x >> log");
    const { json, repo, server } = await scene([
      cutCall("write_file", '{"path": "a.txt", "content": "half'),
      httpError(529),
      errorEvent(append),
      dropSocket(append),
      append,
      say("Done."),
    ]);
    const { code, of } = await json(["run", "Go"]);
    expect([code, server.rejections, of("retry").length]).toEqual([0, [], 3]);
    expect(readFileSync(join(repo, "a.txt"), "utf8")).toBe("one\n");
    expect(readFileSync(join(repo, "log"), "utf8")).toBe("x\n");
  });

  test("replays a run with no key, and runs its tools again", async () => {
    const { json } = await scene([bash("echo again > made"), say("Made.")]);
    const { result } = await json(["run", "Go"]);
    const repo = folder();
    const replayed = await cli(["run", "Go", "--replay", result.run_id, "--network", "none"], { cwd: repo });
    expect([replayed.code, replayed.stdout]).toEqual([0, "Made.\n"]);
    expect(readFileSync(join(repo, "made"), "utf8")).toBe("again\n");
  });

  test("finishes its work when stdout is closed early", async () => {
    const { start, repo } = await scene([bash("touch made"), say("Done.")]);
    const { child, done } = start(["run", "Go", "--json"]);
    child.stdout.destroy();
    expect(await done).toMatchObject({ code: 0, stderr: "" });
    expect(existsSync(join(repo, "made"))).toBe(true);
  });

  test("says that an unknown price is unknown, and cannot be limited", async () => {
    const { json } = await scene([say("Hello.")]);
    const { result, of } = await json(["run", "Go", "--model", "home-made"]);
    expect(result.cost_usd).toBeNull();
    expect(of("notice").map(({ text }) => text)).toContainEqual(expect.stringContaining("--max-cost cannot"));
  });
});

describe("a run ends", () => {
  const costly = withUsage(bash("true"), { output_tokens: 100_000 });
  test.each([
    ["at the turn limit", () => bash("true"), ["--max-turns", "2"], 3, /turn limit of 2/, 2],
    ["at the cost limit", () => costly, ["--max-cost", "3"], 3, /cost limit of \$3/, 2],
    ["on repeated invalid calls", () => call("teleport", {}), [], 3, /invalid tool calls/, 5],
    ["on the same failing call", () => bash("false"), [], 3, /same failing bash call/, 5],
    ["on a refusal", () => stop("refusal"), [], 1, /refused/, 1],
    ["on an unknown stop reason", () => stop("novel"), [], 4, /"novel"/, 1],
    ["on a 401", () => httpError(401), [], 4, /ANTHROPIC_API_KEY/, 1],
  ])("%s", async (_name, step, flags, exit, summary, requests) => {
    const { json, server } = await scene(step);
    const { code, result } = await json(["run", "Go", ...flags]);
    expect([code, result.exit_code, server.requests.length]).toEqual([exit, exit, requests]);
    expect(result.summary).toMatch(summary);
  });

  test("at the time limit, even in the middle of a reply", async () => {
    const { json } = await scene([stall()]);
    expect((await json(["run", "Go", "--timeout", "5"])).result).toMatchObject({
      status: "limit",
      summary: expect.stringContaining("time limit"),
    });
  });

  test.each([
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ] as const)("cleanly on %s, with the work so far", async (signal, exit) => {
    const { start } = await scene([bash("touch made; echo ready; sleep 600")]);
    const run = start(["run", "Go", "--json"]);
    await run.until(started);
    run.child.kill(signal);
    const { code, events } = await run.done;
    expect(code).toBe(exit);
    expect(events.at(-1)).toMatchObject({
      status: "interrupted",
      exit_code: exit,
      changed_files: [{ path: "made", change: "added" }],
    });
    expect(await containersOf(events[0].run_id)).toEqual([]);
  });

  test("with no container left after SIGKILL", async () => {
    const { start } = await scene([bash("echo ready; sleep 600")]);
    const run = start(["run", "Go", "--json", "--network", "packages"]);
    const [{ run_id }] = (await run.until(started)).events;
    expect(await containersOf(run_id)).not.toEqual([]);
    run.child.kill("SIGKILL");
    await expectNoContainer(run_id);
  });

  test("as an error when its container is removed, and pays for no further call", async () => {
    const { start, server } = await scene([bash("touch made; echo ready; sleep 600"), say("Done.")]);
    const run = start(["run", "Go", "--json"]);
    const [{ run_id }] = (await run.until(started)).events;
    const [{ Id }] = await containersOf(run_id);
    await docker.getContainer(Id).remove({ force: true });
    const { code, events } = await run.done;
    expect([code, server.requests.length]).toEqual([4, 1]);
    expect(events.at(-1)).toMatchObject({
      summary: expect.stringMatching(/stopped or removed/),
      changed_files: [{ path: "made" }],
    });
  });
});

test.each([
  ["engine", [], { DOCKER_HOST: `unix://${folder()}/none.sock` }, 4, /none\.sock/],
  [
    "key",
    [],
    { ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: "http://127.0.0.1:0", HOME: folder() },
    2,
    /ANTHROPIC_/,
  ],
  ["folder", ["--repo", "nowhere"], {}, 2, /no folder at .*nowhere/],
  ["flag", ["--max-turn", "3"], {}, 2, /Did you mean.*--max-turns/],
  ["variable", ["--env", "NOT_SET_ANYWHERE"], {}, 2, /NOT_SET_ANYWHERE: there is no such variable/],
  ["folder for the patch", ["--patch", "a.txt/x.patch"], {}, 2, /Give --patch another path/],
  ["journal", ["--replay", "none.jsonl"], {}, 2, /Cannot read the journal none\.jsonl/],
])("a missing %s gets one clear message and no model call", async (_what, flags, env, exit, message) => {
  const { text, server } = await scene([]);
  const { code, stdout, stderr } = await text(["run", "Go", ...flags], env);
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect([code, stdout, server.requests]).toEqual([exit, "", []]);
});
