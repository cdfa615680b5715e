import { afterEach, expect, test } from "vitest";
import { countProcesses, eventually } from "./processes.js";
import { sharedTools, type Target } from "./target.js";

const SECRET = "hunter2-hunter2";

export function jobCases(target: Target) {
  const tools = sharedTools(
    target,
    { env: { TOKEN: SECRET } },
    { secrets: { TOKEN: SECRET }, commandTimeout: 20 },
  );
  const job = async (action, id?) => (await tools.call("job", { action, id })).text;
  async function start(command, more = {}) {
    const result = await tools.bash(command, { background: true, ...more });
    return { ...result, id: Number(/\[Job (\d+)/.exec(result.text)?.[1]) };
  }
  const ended = () => eventually(() => tools.shell.jobs.running()).toEqual([]);
  afterEach(async () => {
    for (const running of tools.shell.jobs.running()) await job("stop", running.id);
  });

  test("a job gives its first output, then only what is new, and stop kills its tree", async () => {
    await tools.bash("mkfifo gate; export PORT=80; cd /tmp");
    const first = await start(
      "echo up $PORT $PWD; cd /; cat /workspace/gate; (setsid sleep 801 &); sleep 802",
    );
    const { id } = first;
    expect(first).toMatchObject({ text: `up 80 /tmp\n[Job ${id} is running]`, isError: false });
    expect(await job("list")).toContain(`[Job ${id} is running] echo up $PORT`);

    expect((await tools.bash("echo request >/workspace/gate; pwd")).text).toBe("/tmp");
    await eventually(() => countProcesses(tools.sandbox, "sleep 80")).toBe(2);
    expect(await job("output", id)).toBe(`request\n[Job ${id} is running]`);
    expect(await job("stop", id)).toBe(`[No new output]\n[Job ${id} was stopped]`);
    expect(await countProcesses(tools.sandbox, "sleep 80")).toBe(0);
  });

  test("a job that fails at once is an error with its output", async () => {
    const { text, isError, id } = await start("echo port in use; exit 2");
    expect([text, isError]).toEqual([`port in use\n[Job ${id} exited with code 2]`, true]);
  });

  test("a job with a missing cwd says so", async () => {
    expect(await start("true", { cwd: "absent" })).toMatchObject({
      text: expect.stringContaining("absent is not a folder"),
      isError: true,
    });
  });

  test("a job that puts itself in the background is still a job", async () => {
    const { id, text } = await start("sleep 811 &");
    expect(text).toContain("is running");
    await job("stop", id);
    expect(await countProcesses(tools.sandbox, "sleep 811")).toBe(0);
  });

  test("timeout_s ends a job, and the next command is told once", async () => {
    const { id } = await start("sleep 821", { timeout_s: 2 });
    await ended();
    expect((await tools.bash("echo a")).text).toBe(`a\n[Job ${id} timed out and was killed]`);
    expect((await tools.bash("echo b")).text).toBe("b");
  });

  test("a job's log is bounded and holds no secret, even one printed in pieces", async () => {
    const { id, text } = await start(
      "printf hunter2-; cat /workspace/gate; echo hunter2; seq 300000; echo $TOKEN",
    );
    expect(text).not.toContain("hunter2");
    await tools.bash(": >/workspace/gate");
    await ended();
    const log = await job("output", id);
    expect(log).toMatch(/^\[secret TOKEN\]\n1\n.*characters left out.*\n300000\n\[secret TOKEN\]\n\[Job/s);
    expect(log.length).toBeLessThan(31_000);
  });

  test("an unknown job is an error that lists the known ones", async () => {
    expect(await job("output", 999)).toMatch(/^There is no job 999\. The jobs are: 1, /);
  });
}
