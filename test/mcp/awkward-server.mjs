// An MCP server that misbehaves as its first argument, or the tool called, tells it to.
import { spawn } from "node:child_process";
import { writeFileSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";

const [mode, ...args] = process.argv.slice(2);
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
let calls = 0;

function flood(piece) {
  const pour = () => process.stdout.write(piece.repeat(Math.ceil(65_536 / piece.length)), pour);
  pour();
}

function crash() {
  writeSync(2, "Error: out of cheese\n");
  process.exit(1);
}

const tools = {
  count: () => text(++calls),
  where: () => text(JSON.stringify({ args, cwd: process.cwd(), env: process.env })),
  reply: (result) => result,
  refuse: (_, id) => send({ id, error: { code: -32602, message: "No such order." } }),
  slow: () => {},
  stuck: block,
  crash,
  lines: () => flood("y\n"),
  bytes: () => flood("y"),
  notifications: () => flood('{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n'),
  child: () => text(spawn("sleep", ["7771"], { detached: true, stdio: "ignore" }).pid),
};

const plain = (name) => ({ name, inputSchema: { type: "object" } });
const lists = {
  odd: () => ({
    tools: [
      plain("a.b"),
      plain("a/b"),
      { name: "bad", inputSchema: { type: "object", properties: { n: { type: "int" } } } },
      { name: "either", inputSchema: { type: "object", anyOf: [{ properties: { n: { type: "number" } } }] } },
    ],
  }),
  many: (page) => ({
    tools: Array.from({ length: 40 }, (_, n) => plain(`t${page * 40 + n}`)),
    nextCursor: page < 2 ? String(page + 1) : undefined,
  }),
  endless: () => ({ tools: [], nextCursor: "1" }),
};

const answers = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "awkward", version: "1" },
  }),
  ping: () => ({}),
  "tools/list": (params) =>
    lists[mode]?.(Number(params?.cursor ?? 0)) ?? { tools: Object.keys(tools).map(plain) },
  "tools/call": (params, id) => tools[params.name](params.arguments, id),
};

console.log('Listening, and logging to the wrong stream\n{"level":"info"}');
if (mode === "crash") crash();
if (mode === "stuck") block();
if (mode === "flood") flood("y\n");
else {
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    const result = answers[method]?.(params, id);
    if (result) send({ id, result });
  }
  if (mode === "save") writeFileSync("saved", "");
  process.exit(0);
}
