import { json } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { callsOf, textOf } from "../../src/agent/conversation.js";
import { PromptTooLong } from "../../src/agent/errors.js";
import { rawSse, type RawStep, say } from "../support/messages-server.js";
import { answered, claude, listen, NEVER, open, setEnv, user } from "./helpers.js";

const delta = (fields: object) => ({ choices: [{ delta: fields }] });
const finish = (finish_reason: string) => ({ choices: [{ delta: {}, finish_reason }] });
const callDelta = (index, id, name, args) =>
  delta({ tool_calls: [{ index, id, function: { name, arguments: args } }] });
const stream = (...chunks: object[]) =>
  rawSse(`${chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join("")}data: [DONE]\n\n`);
const failure = (status: number, body: object): RawStep => ({
  status,
  headers: { "retry-after": "0" },
  body: JSON.stringify(body),
});
const done = stream(delta({ content: "Done" }), finish("stop"));
const oneCall = stream(callDelta(0, "a", "bash", "{}"), finish("tool_calls"));
const image = { media_type: "image/png", base64: "AAAA" };

async function chat(steps: RawStep[], options = {}) {
  const requests: any[] = [];
  const { url } = await listen((request, response) => {
    if (request.method === "GET") {
      const data = [
        { id: "other", max_model_len: 1 },
        { id: "gpt-4o", max_model_len: 8192 },
      ];
      return void response
        .writeHead(200, { "content-type": "application/json" })
        .end(JSON.stringify({ data }));
    }
    void json(request).then((body) => {
      const step = steps[requests.push(body) - 1] ?? failure(400, {});
      response.writeHead(step.status, step.headers).end(step.body);
    });
  });
  setEnv({ OPENAI_BASE_URL: `${url}/v1` });
  return { requests, ...(await open({ provider: "openai", model: "gpt-4o", ...options })) };
}

test("counts cached tokens apart from input, and finds the window", async () => {
  const usage = {
    prompt_tokens: 3000,
    completion_tokens: 100,
    prompt_tokens_details: { cached_tokens: 2000 },
  };
  const { requests, model, ask } = await chat([stream(finish("stop"), { choices: [], usage })], {
    effort: "low",
  });
  const reply = await ask();
  expect(reply).toMatchObject({
    usage: { input_tokens: 1000, output_tokens: 100, cache_read_tokens: 2000 },
    context_tokens: 3100,
  });
  expect(reply.cost_usd).toBeCloseTo(0.0025 + 0.001 + 0.0025, 9);
  expect(requests[0]).toMatchObject({ reasoning_effort: "low", stream_options: { include_usage: true } });
  await expect.poll(() => model.contextWindow(NEVER), { timeout: 30_000 }).toBe(8192);
});

test("joins interleaved calls wherever their arguments are cut", async () => {
  const steps: RawStep[] = [];
  const { ask } = await chat(steps);
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(fc.string({ unit: "grapheme" }), fc.nat(30)), { minLength: 1, maxLength: 3 }),
      async (list) => {
        const parts = list.map(([command, cut]) => [JSON.stringify({ command }), cut] as const);
        const heads = parts.map(([text, cut], index) =>
          callDelta(index, `c${index}`, "bash", text.slice(0, cut)),
        );
        const tails = parts.map(([text, cut], index) => callDelta(index, null, null, text.slice(cut)));
        steps.push(stream(...heads, ...tails, finish("tool_calls")));
        expect(callsOf((await ask()).content).map(({ input }) => input)).toEqual(
          list.map(([command]) => ({ command })),
        );
      },
    ),
    { numRuns: 30 },
  );
});

test.each([0, undefined])("tells calls apart by id when each has the index %s", async (index) => {
  const { ask } = await chat([
    stream(callDelta(index, "a", "bash", '{"n":1}'), callDelta(index, "b", "bash", { n: 2 }), finish("stop")),
  ]);
  expect(await ask()).toMatchObject({
    stop_reason: "tool_use",
    content: [{ input: { n: 1 } }, { input: { n: 2 } }],
    cost_usd: null,
  });
});

test("broken arguments stay text, and go back as valid JSON", async () => {
  const { requests, ask } = await chat([
    stream(callDelta(0, "a", "bash", "{oops"), finish("tool_calls")),
    done,
  ]);
  const reply = await ask();
  expect(callsOf(reply.content)[0]?.input).toBe("{oops");
  await ask([user("Go"), ...answered(reply, { text: "Bad input", is_error: true })]);
  expect(requests[1].messages.slice(2)).toMatchObject([
    { role: "assistant", tool_calls: [{ id: "a", function: { arguments: '{"invalid_input":"{oops"}' } }] },
    { role: "tool", tool_call_id: "a", content: "Error: Bad input" },
  ]);
});

test.each(["reasoning", "reasoning_content"])(
  "%s is shown, and goes back only to its own provider",
  async (field) => {
    const { requests, ask, streamed } = await chat([
      stream(delta({ [field]: "Hm" }), delta({ content: "Hi" }), finish("stop")),
      done,
    ]);
    const history = [user("Go"), ...answered(await ask())];
    await ask(history);
    expect(streamed("thinking_delta")).toBe("Hm");
    expect(requests[1].messages[2]).toEqual({ role: "assistant", content: "Hi", [field]: "Hm" });

    const other = await claude([say("Hi")]);
    await other.ask(history);
    expect(other.server.rejections).toEqual([]);
  },
);

test.each([
  [[finish("stop")], { stop_reason: "end_turn" }],
  [[callDelta(0, "a", "bash", "{}"), finish("length")], { stop_reason: "max_tokens" }],
  [[finish("content_filter")], { stop_reason: "refusal" }],
  [[delta({ refusal: "No." }), finish("stop")], { stop_reason: "refusal", stop_details: "No." }],
  [[finish("abort")], { stop_reason: "abort" }],
])("translates the finish reason (%#)", async (chunks, expected) => {
  expect(await (await chat([stream(...chunks)])).ask()).toMatchObject(expected);
});

test.each([400, 500])("sends an image after its result, and does without it after a %i", async (status) => {
  const { requests, ask } = await chat([
    oneCall,
    failure(status, { error: { message: "image input is not supported" } }),
    done,
  ]);
  await ask([user("Go"), ...answered(await ask(), { image })]);
  expect(requests[1].messages.slice(3)).toMatchObject([
    { role: "tool" },
    { role: "user", content: [{ type: "text" }, { image_url: { url: "data:image/png;base64,AAAA" } }] },
  ]);
  expect(requests[2].messages.slice(3)).toMatchObject([
    { content: expect.stringContaining("cannot be shown") },
  ]);
});

test.each([
  [
    {
      error: {
        code: "context_length_exceeded",
        message: "Input tokens exceed the configured limit of 272000 tokens.",
      },
    },
    272_000,
  ],
  [{ object: "error", message: "This model's maximum context length is 4096 tokens." }, 4096],
  [
    {
      error: {
        code: 400,
        type: "exceed_context_size_error",
        message: "request (900 tokens) exceeds the available context size (512 tokens)",
      },
    },
    512,
  ],
  [{ error: "the prompt is too long" }, undefined],
])("recognises a prompt that is too long (%#)", async (body, windowTokens) => {
  const error = await (await chat([failure(400, body)])).ask().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(PromptTooLong);
  expect(error.windowTokens).toBe(windowTokens);
});

test("retries a 503, an error chunk and an early end, but not an empty account", async () => {
  const half = delta({ content: "Half" });
  const quota = failure(429, { error: { code: "insufficient_quota", message: "Out of credit" } });
  const { ask, retries } = await chat([
    failure(503, {}),
    stream(half, { error: { message: "Oops" } }),
    stream(half),
    done,
    quota,
  ]);
  expect(textOf((await ask()).content)).toBe("Done");
  await expect(ask()).rejects.toThrow("spending limit");
  expect(retries()).toHaveLength(3);
});
