import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text as joined } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import fc from "fast-check";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { writeOutputs } from "../../src/eval/outputs/index.js";
import { chunksOf, html } from "../../src/report/html.js";
import { plain } from "../../src/text/safe.js";
import { launchBrowser } from "../support/browser.js";
import { cli } from "../support/cli.js";
import { folder, git } from "../support/folders.js";
import { say } from "../support/messages-server.js";
import { bash, scene } from "../support/run.js";
import { answer, batch, call, PATCH, reply } from "./batches.js";

let browser;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser?.close());
afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));

/** `problems` gathers errors, breaches of the page's policy, and requests for anything but the page. */
async function open(path, { hash = "", ...options } = {}) {
  const page = await browser.newPage(options);
  const problems: string[] = [];
  const url = pathToFileURL(path).href;
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  await page.goto(url + hash);
  const column = (number) =>
    page.locator(`.listing tbody tr:visible td:nth-child(${number})`).allTextContents();
  const shows = (title) => page.locator("dialog[open] h2").getByText(title, { exact: true }).waitFor();
  return { page, problems, column, shows };
}

async function reportOf(...args: Parameters<typeof batch>) {
  const dir = batch(...args);
  await writeOutputs(dir);
  return join(dir, "report.html");
}

describe("a batch", () => {
  const COSTS = { t1: 9, t2: 10, t10: 0.5, broke: 0 };
  let path;
  beforeAll(async () => {
    const outcomes = { t2: "P", t10: "F", t1: "P", broke: "E", late: "-" };
    path = await reportOf(outcomes, { each: (id) => ({ cost_usd: COSTS[id], notes: [`Of ${id}.`] }) });
  });

  test("shows its figures and says what was not graded, even with no script", async () => {
    const { page, column } = await open(path, { javaScriptEnabled: false });
    expect(await page.locator(".rate").innerText()).toMatch(/40%\s+95% interval 11.8% to 76.9%/);
    expect(await page.locator("main .callout").innerText()).toMatch(
      /1 attempt ended in an error and 1 attempt did not run.*66.7%/,
    );
    expect(await column(2)).toEqual(["passed", "failed", "passed", "error", "not run"]);
  });

  test("sorts numbers as numbers, with blanks last either way", async () => {
    const { page, column, problems } = await open(path);
    const sortBy = (name) => page.getByRole("button", { name }).click();
    await sortBy("Cost");
    expect(await column(1)).toEqual(["t2", "t1", "t10", "broke", "late"]);
    await sortBy("Cost");
    expect(await column(1)).toEqual(["broke", "t10", "t1", "t2", "late"]);
    await sortBy("Task");
    expect(await column(1)).toEqual(["broke", "late", "t1", "t2", "t10"]);
    expect(problems).toEqual([]);
  });

  test("filters by verdict and by text together", async () => {
    const { page, column } = await open(path);
    await page.getByRole("searchbox").fill("T1");
    expect(await column(1)).toEqual(["t10", "t1"]);
    await page.getByRole("button", { name: "passed" }).click();
    expect(await column(1)).toEqual(["t1"]);
    await page.getByRole("searchbox").fill("engine");
    expect(await page.getByRole("status").innerText()).toBe("No row matches.");
  });

  test("opens an attempt's transcript, diff and check, steps to the next, and closes", async () => {
    const { page, shows, problems } = await open(path);
    const panel = () => page.getByRole("tabpanel").innerText();
    await page.locator("tbody .reason").first().click();
    await shows("t2");
    expect(await page.locator("dialog .callout").innerText()).toBe("Of t2.");
    expect(await panel()).toMatch(/Make add\(\) add[^]*pytest[^]*1 failed[^]*Fixed add/);
    await page.getByRole("tab", { name: "Diff" }).click();
    expect(await panel()).toMatch(/sum\.py\s+\+1 −1/);
    expect(await page.locator('.added[data-after="8"]').innerText()).toBe("+    return a + b");
    await page.getByRole("tab", { name: "Check" }).click();
    await page.keyboard.press("j");
    await shows("t10");
    expect(await panel()).toMatch(/The check failed[^]*1 test ran/);
    await page.keyboard.press("k");
    await shows("t2");
    await page.keyboard.press("Escape");
    await page.waitForURL((url) => url.hash === "");
    expect([await page.locator("dialog").isVisible(), problems]).toEqual([false, []]);
  });

  test("places a costlier attempt further right, and opens it from its dot", async () => {
    const { page, shows } = await open(path);
    const dot = (id) => page.locator(`a[href="#${id}/1"] circle`);
    const places: number[] = [];
    for (const id of ["broke", "t10", "t1", "t2"]) places.push((await dot(id).boundingBox()).x);
    expect(places).toEqual([...new Set(places)].sort((a, b) => a - b));
    await dot("t10").click();
    await shows("t10");
  });

  test.each(["light", "dark"])(
    "follows a %s system, switches, and is legible in both",
    async (colorScheme) => {
      const { page } = await open(path, { colorScheme });
      const luminance = async (selector, property) => {
        const colour = await page
          .locator(selector)
          .first()
          .evaluate((node, key) => getComputedStyle(node)[key], property);
        const [r, g, b] = colour.match(/\d+/g).map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
      };
      expect((await luminance("body", "backgroundColor")) > 0.5).toBe(colorScheme === "light");
      await page.getByRole("button", { name: "light and dark" }).click();
      const ground = await luminance(".card", "backgroundColor");
      expect(ground > 0.5).toBe(colorScheme === "dark");
      for (const selector of ["h1", ".note", ".badge.good", ".badge.bad", ".badge.warn"]) {
        const ink = await luminance(selector, "color");
        expect(Math.max(ink / ground, ground / ink)).toBeGreaterThan(4.5);
      }
    },
  );

  test("fits a phone", async () => {
    const { page } = await open(path, { viewport: { width: 360, height: 700 } });
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);
  });

  test("runs no script and loads no image that is slipped into it", async () => {
    const tampered = join(folder(), "page.html");
    const extra =
      '<script>document.title = "ran"</script><img src="local.png" onerror="document.title = \'ran\'">';
    writeFileSync(tampered, readFileSync(path, "utf8").replace("<main>", `<main>${extra}`));
    const { page, problems } = await open(tampered);
    expect(await page.title()).toBe("tasks.jsonl · batch");
    expect(problems.join("\n")).toMatch(/img-src/);
  });
});

test("of 500 attempts, only the one in the address is unpacked", async () => {
  const path = await reportOf(Array.from({ length: 500 }, (_, at) => [`t${at}`, at % 3 ? "P" : "F"]));
  const { page, shows } = await open(path, { hash: "#t499/1" });
  await shows("t499");
  expect(await page.locator("tbody tr").count()).toBe(500);
  expect(await page.locator(".tabs").count()).toBe(1);
});

test("a comparison puts the tasks that flipped first, and opens either side", async () => {
  const after = batch({ same: "P", down: "F", up: "P" }, { manifest: { model: "other" } });
  const out = join(folder(), "both.html");
  await cli(["report", batch({ same: "P", down: "P", up: "F" }), after, "--out", out]);
  const { page, column, shows, problems } = await open(out);
  expect([await column(1), await column(4)]).toEqual([
    ["up", "down", "same"],
    ["gained", "lost", "same"],
  ]);
  expect(await page.locator(".contrast").innerText()).toMatch(/model\s+scripted\s+other/);
  await page.getByRole("link", { name: "B: failed" }).click();
  await shows("down");
  expect([await page.locator("dialog .about").innerText(), problems]).toEqual([
    expect.stringContaining("B: other"),
    [],
  ]);
});

test("a run's report shows its outcome, transcript and diff, and leaves nothing in the project", async () => {
  const { repo, json } = await scene([bash("echo '<b>two' >> a.txt; echo printed"), say("Added a line.")]);
  const { run_id } = (await json(["run", "Add a line"])).result;
  const { path } = (await json(["report"])).result;
  expect((await json(["report", run_id.slice(0, 6)])).result).toEqual({ type: "report", path, run_id });
  expect(git(repo, "status", "--porcelain")).toBe(" M a.txt\n");

  const { page, problems } = await open(path);
  expect(await page.locator(".masthead").innerText()).toMatch(/Add a line\s+completed/);
  expect(await page.getByRole("tabpanel").innerText()).toMatch(/bash[^]*\nprinted[^]*Added a line/);
  await page.getByRole("tab", { name: "Diff" }).click();
  expect([await page.locator(".added").innerText(), problems]).toEqual(["+<b>two", []]);

  const journal = join(path, "..", "journal.jsonl");
  writeFileSync(journal, readFileSync(journal, "utf8").slice(0, -20));
  await json(["report", "--out", path]);
  await page.reload();
  expect(await page.locator(".masthead .badge").innerText()).toBe("killed");
});

describe("hostile text", () => {
  const TEXT = `"'></pre></title></script><!--<x-evil onclick=1>]]>&lt;\x1b]0;\0\u202e\uffff\ud800`;
  const SHOWN = `"'></pre></title></script><!--<x-evil onclick=1>]]>&lt;␛]0;␀<U+202E>\ufffd\ufffd`;
  const events = [
    { type: "prompt", system: TEXT, tools: [] },
    { type: "message", from: "user", text: `${TEXT} \`${TEXT}\` **a${TEXT}**\n\`\`\`\n${TEXT}` },
    reply(
      1,
      { type: "thinking", text: TEXT, signature: "" },
      call("c", TEXT, { command: TEXT, [TEXT]: TEXT }),
    ),
    answer("c", TEXT, TEXT, { diff: `@@ -1 +1 @@${TEXT}\n+${TEXT}` }),
    { type: "notice", level: "warning", text: TEXT },
    { type: "network", host: TEXT, port: 1, allowed: false, reason: TEXT },
    {
      type: "check",
      command: TEXT,
      phase: "after",
      passed: false,
      exit_code: 1,
      timed_out: false,
      output: TEXT,
      duration_ms: 1,
    },
  ];
  const details = { [TEXT]: TEXT, tests: { total: 1, passed: 0, failed: [TEXT] } };
  const hostile = () =>
    batch([[TEXT, "FEP-"]], {
      manifest: { source: TEXT, model: TEXT, created_at: TEXT, settings: { [TEXT]: TEXT } },
      each: () => ({
        events,
        reason: TEXT,
        log: TEXT,
        notes: [TEXT],
        patch: PATCH.replaceAll("sum.py", TEXT),
        image: { name: TEXT, id: TEXT },
        check: { passed: false, reason: TEXT, duration_ms: 1, details },
      }),
    });

  test.each([1, 2])("stays text everywhere in a report on %i batches", async (count) => {
    const out = join(folder(), "page.html");
    await cli(["report", ...Array.from({ length: count }, hostile), "--out", out]);
    const { page, shows, problems } = await open(out);
    await page.locator("tbody a").first().click();
    await shows(SHOWN);
    expect(await page.locator("x-evil, [onclick]").count()).toBe(0);
    expect(await page.locator(".name").first().textContent()).toContain(SHOWN);
    expect(await page.locator("dialog").textContent()).not.toMatch(/[\0\x1b\u202e]/);
    expect(problems).toEqual([]);
  });

  test("leaves the JUnit file well formed, with each outcome as its own element", async () => {
    const dir = hostile();
    await writeOutputs(dir);
    const page = await browser.newPage();
    const parsed = await page.evaluate(
      (xml) => {
        const root = new DOMParser().parseFromString(xml, "text/xml");
        const cases = [...root.querySelectorAll("testcase")];
        return {
          counts: ["tests", "failures", "errors", "skipped"].map((key) =>
            root.querySelector("testsuite")?.getAttribute(key),
          ),
          cases: cases.map((node) => [
            node.getAttribute("name"),
            node.firstElementChild?.tagName,
            node.textContent,
          ]),
        };
      },
      readFileSync(join(dir, "junit.xml"), "utf8"),
    );
    expect(parsed).toEqual({
      counts: ["4", "1", "1", "1"],
      cases: [
        [`${SHOWN} #1`, "failure", SHOWN],
        [`${SHOWN} #2`, "error", SHOWN],
        [`${SHOWN} #3`, undefined, ""],
        [`${SHOWN} #4`, "skipped", ""],
      ],
    });
  });

  test("of any kind reads back as it was written, in an element or an attribute", async () => {
    const unit = fc.oneof(
      fc.constantFrom("<", ">", "&", '"', "'", "&amp;", "</p>", "\r", "\n"),
      fc.string({ unit: "binary" }),
    );
    const texts = fc.sample(fc.string({ unit }), 300);
    const page = await browser.newPage();
    await page.setContent(
      await joined(chunksOf(html`${texts.map((text) => html`<p title="${text}">${text}</p>`)}`)),
    );
    const found = await page
      .locator("p")
      .evaluateAll((nodes) => nodes.map((node) => [node.title, node.textContent]));
    expect(found).toEqual(
      texts.map((text) => Array(2).fill(plain(text).replace(/[\ufffe\uffff]/g, "\ufffd"))),
    );
  });
});
