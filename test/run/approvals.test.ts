import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, calls, say, toolResults } from "../support/messages-server.js";
import { bash, scene } from "../support/run.js";
import { inTerminal } from "../support/terminal.js";

test("with no terminal a risky command is refused with the reason, and an ordinary one runs", async () => {
  const commands = ["mkdir build; touch build/x", "rm -rf ./*", "cd build", "rm -rf ./*; ls"];
  const { json, repo, server } = await scene([...commands.map(bash), say("Done.")]);
  await json(["run", "Go"]);
  expect(toolResults(server.requests[2])).toEqual([
    { is_error: true, text: expect.stringMatching(/wipes the workspace.*no terminal.*--approve never/) },
  ]);
  expect([existsSync(join(repo, "a.txt")), existsSync(join(repo, "build/x"))]).toEqual([true, false]);
});

test("`never` does not ask", async () => {
  const { json, repo } = await scene([bash("rm -rf ./*"), say("Done.")]);
  await json(["run", "Go", "--approve", "never"]);
  expect(existsSync(join(repo, "a.txt"))).toBe(false);
});

test("`always` asks before each change but not before a look, and shows the call as text", async () => {
  const { repo, env, server } = await scene([
    calls(["read_file", { path: "a.txt" }], ["write_file", { path: "yes", content: "\x1b]0;title\x07" }]),
    call("write_file", { path: "no", content: "" }),
    say("Done."),
  ]);
  const terminal = inTerminal(["run", "Go", "--approve", "always"], repo, env);
  for (const answer of ["y\r", "\r"]) {
    await terminal.sees("Allow it? [y/N]");
    terminal.type(answer);
  }
  expect(await terminal.exit).toBe(0);
  expect([existsSync(join(repo, "yes")), existsSync(join(repo, "no"))]).toEqual([true, false]);
  expect(toolResults(server.requests[2])[0].text).toContain("did not approve");
  expect(terminal.raw()).not.toContain("\x1b]0;");
  expect(terminal.raw()).toContain("\x1b[32m");
});

test("a yes typed before the question does not answer it, and Ctrl-C at it stops the run", async () => {
  const { repo, env } = await scene([bash("echo rea''dy; sleep 2"), bash("rm -rf /workspace/*")]);
  const terminal = inTerminal(["run", "Go"], repo, env);
  await terminal.sees("ready");
  terminal.type("y\r");
  await terminal.sees("Allow it? [y/N]");
  terminal.type("\x03");
  expect(await terminal.exit).toBe(130);
  expect(existsSync(join(repo, "a.txt"))).toBe(true);
});
