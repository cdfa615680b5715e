// Real projects, through the built command, with scripted turns and real package managers.
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { launchBrowser } from "../support/browser.js";
import { startCli } from "../support/cli.js";
import { IMAGES } from "../support/engine.js";
import { folder, git, repository, writeFiles } from "../support/folders.js";
import { call, say, startMessagesServer } from "../support/messages-server.js";
import { runCli, visit } from "./helpers.js";

const SLOW = 600_000;
const bash = (command, more = {}) => call("bash", { command, ...more });

const APP = `import { useState } from "react";

export default function App() {
  const [todos, setTodos] = useState([]);
  return (
    <form action={(form) => setTodos([...todos, form.get("todo")])}>
      <input name="todo" aria-label="To do" />
      <button>Add</button>
      <ul>{todos.map((todo) => <li key={todo}>{todo}</li>)}</ul>
    </form>
  );
}
`;

let browser;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser?.close());

test("a React to-do app is scaffolded, installed, served and used from the host's browser", {
  timeout: SLOW,
}, async () => {
  const repo = repository();
  let todos, page;
  const url = async () => {
    const isPublished = ({ type }) => type === "published";
    return (await run.until(({ events }) => events.some(isPublished))).events.find(isPublished).url;
  };
  const server = await startMessagesServer([
    bash("npm create --yes vite@6 . -- --template react", { timeout_s: 300 }),
    call("write_file", { path: "src/App.jsx", content: APP }),
    bash("npm install --no-audit --no-fund", { timeout_s: 500 }),
    bash("npm run dev", { background: true }),
    bash("until curl -sf -o /dev/null http://localhost:5173; do sleep 0.3; done"),
    async () => {
      page = await browser.newPage();
      page.setDefaultTimeout(120_000);
      await page.goto(await url());
      await page.getByLabel("To do").fill("Buy milk");
      await page.getByRole("button", { name: "Add" }).click();
      todos = await page.getByRole("listitem").textContent();
      return call("edit_file", { path: "src/App.jsx", old_text: ">Add<", new_text: ">Save<" });
    },
    async () => {
      // Vite sends the edit over its WebSocket.
      await page.getByRole("button", { name: "Save" }).waitFor();
      return say("The app is running.");
    },
  ]);
  const args = ["run", "Create a React to-do app with Vite and run it", "--publish", "0:5173"];
  const run = startCli([...args, "--repo", repo, "--json"], { env: server.env });
  const { code, events } = await run.done.finally(server.close);

  expect(events.filter(({ is_error }) => is_error)).toEqual([]);
  expect([server.rejections, code, todos]).toEqual([[], 0, "Buy milk"]);
  expect(events).toContainEqual(expect.objectContaining({ type: "sandbox_ready", network: "packages" }));
  expect(events).toContainEqual(expect.objectContaining({ type: "network", allowed: true }));
  const changed = events.at(-1).changed_files.map(({ path }) => path);
  expect(changed).toEqual(expect.arrayContaining(["package-lock.json", "src/App.jsx"]));
  expect(changed.filter((path) => path.includes("node_modules"))).toEqual([]);
});

test("npm's install is skipped by a second run, which needs no network", { timeout: SLOW }, async () => {
  const repo = repository({
    "package.json": '{"dependencies":{"ms":"2.1.3"}}',
    ".gitignore": "node_modules",
  });
  const script = [bash(`node -p 'require("ms")("1s")'; echo 1 >>app.js`), say("Done.")];
  const setup = ["--setup", "npm install --no-audit --no-fund"];
  // The first makes the lockfile, so the second is the first to be keyed by it.
  await runCli(repo, setup, script);
  const second = await runCli(repo, setup, script);
  const third = await runCli(repo, [...setup, "--network", "none"], script);
  expect([second.outputs, third.outputs]).toEqual([["1000"], ["1000"]]);
  expect(third.steps).toEqual(["Restoring the setup from the cache"]);
});

const MAKE_WHEEL = `import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as wheel:
    wheel.writestr("greeter.py", "def main():\\n    print('hello')\\n")
    for name, text in {
        "METADATA": "Metadata-Version: 2.1\\nName: greeter\\nVersion: 1.0\\n",
        "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "entry_points.txt": "[console_scripts]\\ngreet = greeter:main\\n",
        "RECORD": "",
    }.items():
        wheel.writestr("greeter-1.0.dist-info/" + name, text)`;

/** A package index that holds one wheel, which the image's Python zips. */
async function startIndex() {
  const name = "greeter-1.0-py3-none-any.whl";
  const dir = folder({ "make.py": MAKE_WHEEL });
  await visit(dir, { image: IMAGES.debian }, `python make.py ${name}`);
  const asked: string[] = [];
  const server = createServer(({ url = "" }, response) => {
    asked.push(url);
    if (url === `/${name}`) return void response.end(readFileSync(join(dir, name)));
    response.writeHead(url === "/simple/greeter/" ? 200 : 404, { "content-type": "text/html" });
    response.end(`<a href="/${name}">${name}</a>`);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { asked, server, host: `127.0.0.1:${(server.address() as any).port}` };
}

test("a Python project gets a venv, active on a hit too, and the host's own is left alone", {
  timeout: SLOW,
}, async () => {
  const { asked, server, host } = await startIndex();
  const repo = repository({
    "requirements.txt": "greeter==1.0\n",
    "test_app.py":
      "import unittest, greeter\nclass T(unittest.TestCase):\n    def test(self): greeter.main()\n",
    ".gitignore": ".venv\n__pycache__\n",
  });
  writeFiles(repo, { ".venv/pyvenv.cfg": "home = /opt/homebrew/bin\n" });
  const setup = "python -m venv .venv && . .venv/bin/activate && pip install -r requirements.txt";
  const script = [
    bash("greet; python -m unittest 2>&1 | grep OK; which python; deactivate; which python"),
    say("Done."),
  ];
  const run = () => runCli(repo, ["--setup", setup], script, { PIP_INDEX_URL: `http://${host}/simple` });
  try {
    const expected = ["hello\nOK\n/workspace/.venv/bin/python\n/usr/bin/python"];
    const first = await run();
    expect(first.result.summary).toBe("Done.");
    expect(first.outputs).toEqual(expected);
    expect(asked.splice(0)).toContain("/greeter-1.0-py3-none-any.whl");
    expect([(await run()).outputs, asked]).toEqual([expected, []]);
  } finally {
    server.close();
  }
  expect(readdirSync(join(repo, ".venv"))).toEqual(["pyvenv.cfg"]);
  expect(git(repo, "status", "--porcelain")).toBe("");
});

test("apt installs a system package once, and the agent has no capabilities", { timeout: SLOW }, async () => {
  const repo = repository({ "a.txt": "" });
  const script = [bash("tree --noreport; grep CapEff /proc/self/status"), say("Done.")];
  const first = await runCli(repo, ["--system-package", "tree"], script);
  expect(first.result.summary).toBe("Done.");
  expect(first.outputs).toEqual([expect.stringMatching(/a\.txt\nCapEff:\s0+$/)]);
  const second = await runCli(repo, ["--system-package", "tree", "--network", "none"], script);
  expect([second.outputs, second.steps]).toEqual([first.outputs, []]);
});

test.each([
  [
    ["--setup", "seq 100; echo $TOKEN; exit 7"],
    /^The setup failed with exit code 7\.\n {2}62\n[^]* {2}100\n {2}\[secret TOKEN]\n/,
  ],
  [["--system-package", "jq"], /The image has no apt-get/],
])("%j fails with its output, and costs no model call", async (flags, summary) => {
  const more = ["--image", IMAGES.busybox, "--secret", "TOKEN=hunter2-hunter2"];
  const { code, result, requests, stdout } = await runCli(repository(), [...flags, ...more], []);
  expect([code, result.summary, requests]).toEqual([4, expect.stringMatching(summary), []]);
  expect(stdout).not.toContain("hunter2");
});
