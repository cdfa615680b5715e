import Anthropic from "@anthropic-ai/sdk";
import { expect, onTestFinished, test } from "vitest";
import {
  call,
  say,
  type Script,
  type ServerOptions,
  startMessagesServer,
  toolResults,
} from "../support/messages-server.js";

const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const use = (id, input: unknown = {}) => ({ type: "tool_use", id, name: "bash", input });
const result = (id, fields = {}) => ({ type: "tool_result", tool_use_id: id, content: "ok", ...fields });
const tool = (schema, fields = {}) => ({
  name: "bash",
  input_schema: { type: "object", ...schema },
  ...fields,
});
const afterCall = (...blocks) => ({ messages: [user("Go"), assistant([use("a")]), user(blocks)] });

async function start(script: Script, options?: ServerOptions) {
  const server = await startMessagesServer(script, options);
  onTestFinished(server.close);
  const client = new Anthropic({ baseURL: server.url, apiKey: server.env.ANTHROPIC_API_KEY, maxRetries: 0 });
  const ask = (fields = {}) =>
    client.messages
      .stream({
        model: "claude-opus-5-6",
        max_tokens: 1000,
        system: "Be brief.",
        tools: [tool({})],
        thinking: { type: "adaptive", display: "summarized" },
        cache_control: { type: "ephemeral" },
        messages: [user("Go")],
        ...fields,
      })
      .finalMessage();
  return { server, client, ask };
}

test.each([
  ["temperature", { temperature: 0 }],
  ["top_p", { top_p: 1 }],
  ["top_k", { top_k: 1 }],
  ["max_tokens", { max_tokens: 128_001 }],
  ["prefill", { messages: [user("Go"), assistant("Well")] }],
  ["forced tool use", { tool_choice: { type: "any" } }],
  ["budget_tokens", { thinking: { type: "enabled", budget_tokens: 2000 } }],
  ["adaptive thinking", { model: "claude-haiku-4-5" }],
  ["no tool_result", afterCall({ type: "text", text: "First" }, result("a"))],
  ["unexpected tool_use_id", afterCall(result("a"), result("a"))],
  ["cannot be empty", afterCall(result("a", { content: "", is_error: true }))],
  ["Extra inputs", afterCall(result("a", { text: "ok" }))],
  ["must be unique", { messages: [user("Go"), assistant([use("a"), use("a")]), user([result("a")])] }],
  ["dictionary", { messages: [user("Go"), assistant([use("a", "{")]), user([result("a")])] }],
  ["non-whitespace", { messages: [user(" \n")] }],
  ["non-empty", { messages: [user("Go"), assistant([]), user("On")] }],
  ["alternate", { messages: [user("Go"), user("On")] }],
  ["lone surrogate", { messages: [user("cut \ud83d")] }],
  ["top level", { tools: [tool({ oneOf: [] })] }],
  ["strict schema", { tools: [tool({ properties: { n: { minimum: 1 } } }, { strict: true })] }],
  ["tokens > 500 maximum", { messages: [user("word ".repeat(500))] }],
])("answers 400 for: %s", async (reason, fields) => {
  const { server, ask } = await start([say("Hello")], { contextWindow: 500 });
  await expect(ask(fields)).rejects.toMatchObject({ status: 400 });
  expect(server.rejections).toEqual([expect.stringContaining(reason)]);
  await expect(ask({ messages: [user("An emoji 😀 and the text \\ud83d")] })).resolves.toMatchObject({
    stop_reason: "end_turn",
  });
});

test("a signature binds the system prompt, the tools, earlier messages and its own text", async () => {
  const { server, ask } = await start([call("bash", { command: "ls" }), say("Done"), say("Done")]);
  const first = await ask();
  const [thinking, toolUse] = first.content as any[];
  const history = (task = "Go", content = [thinking, toolUse]) => [
    user(task),
    assistant(content),
    user([result(toolUse.id)]),
  ];

  for (const change of [
    { system: "Be long." },
    { tools: [] },
    { messages: history("Stop") },
    { messages: history("Go", [{ ...thinking, thinking: "Edited" }, toolUse]) },
  ]) {
    await expect(ask({ messages: history(), ...change })).rejects.toThrow("Invalid signature");
  }
  const second = await ask({ messages: history(), max_tokens: 5 });
  expect(second.usage.cache_read_input_tokens).toBe(first.usage.cache_creation_input_tokens);
  expect(toolResults(server.requests[1])).toEqual([{ text: "ok", is_error: false }]);

  const stripped = await ask({ messages: history("Stop", [toolUse]) });
  expect(stripped.usage.cache_read_input_tokens).toBe(0);
});

test("refuses a wrong key, and a request past the script's end", async () => {
  const { client, ask } = await start([]);
  await expect(client.withOptions({ apiKey: "wrong" }).models.retrieve("m")).rejects.toMatchObject({
    status: 401,
  });
  await expect(ask()).rejects.toThrow("no step 1");
});
