import { expect, test } from "vitest";
import { createToolbox } from "../../src/agent/toolbox.js";
import { planTool } from "../../src/tools/plan.js";

async function plan(steps) {
  const events: any[] = [];
  const toolbox = createToolbox([planTool] as any, { emit: (event) => events.push(event) });
  const context = { signal: new AbortController().signal, onOutput() {} };
  return {
    ...(await toolbox.dispatch({ type: "tool_call", id: "1", name: "plan", input: { steps } }, context)),
    events,
  };
}

test("steps may be objects or plain strings, and each takes one line", async () => {
  const { text, events } = await plan([
    { step: "Look", status: "completed" },
    { step: "Fix\nit", status: "in_progress" },
    "Test",
    { step: "Tell" },
  ]);
  expect(text).toBe("[x] Look\n[>] Fix it\n[ ] Test\n[ ] Tell");
  expect(events).toMatchObject([
    { type: "plan", steps: [{ status: "done" }, { step: "Fix it" }, { status: "pending" }, {}] },
  ]);
});

test("a plan's own lines can be sent back, even as JSON in a string", async () => {
  const lines = ["[x] a", "[>] b", "[ ] c"];
  expect((await plan(JSON.stringify(lines))).text).toBe(lines.join("\n"));
});

test("an empty list clears the plan", async () => {
  expect(await plan([])).toEqual({ text: "The plan is cleared.", events: [{ type: "plan", steps: [] }] });
});

test.each([[[" "]], [[null]], [[{ step: "a", status: "maybe" }]], [Array(51).fill("a")]])(
  "the steps %j are refused",
  async (steps) => {
    expect(await plan(steps)).toMatchObject({ isError: true, events: [] });
  },
);
