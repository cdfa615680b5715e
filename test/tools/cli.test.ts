import { expect, test } from "vitest";
import { repository } from "../support/folders.js";
import { blocksOf, calls, say } from "../support/messages-server.js";
import { scene } from "../support/run.js";
import { decoded, picture } from "./pictures.js";

test("the built command runs each file tool, and shows each call in its own way", async () => {
  const repo = repository({
    "shop.py": "class Cart:\n    def total(self):\n        return sum(self.items)\n",
    "notes.txt": "a\nb\nc\n",
    "shot.png": picture(400, 400, "noise").png(),
    "torn.png": picture(30, 20).png().subarray(0, 60),
  });
  const step = calls(
    ["plan", { steps: ["[x] Look", { step: "Fix", status: "in_progress" }, "Test"] }],
    ["list_directory", { depth: 1 }],
    ["search", { pattern: "self", glob: "*.py" }],
    ["search", { pattern: "nowhere" }],
    ["outline", { path: "shop.py" }],
    ["outline", { path: "notes.txt" }],
    ["read_file", { path: "shop.py" }],
    ["read_file", { path: "notes.txt", limit: 2 }],
    ["read_file", { path: "shot.png" }],
    ["read_file", { path: "torn.png" }],
    ["edit_file", { path: "shop.py", old_text: "def total(this):", new_text: "x" }],
    ["edit_file", { path: "shop.py", old_text: "items)", new_text: "items" }],
    [
      "write_file",
      {
        path: "shop.py",
        content: "class Cart:\n    def total(self):\n        return sum(self.items\n# More\n",
      },
    ],
    ["write_file", { path: "new.js", content: "f();\n".repeat(20) }],
  );
  const { server, text } = await scene([step, say("Done.")], { repo });
  const { code, stderr } = await text(["run", "Try the tools"]);
  expect([code, server.rejections]).toEqual([0, []]);

  const shown = stderr.slice(stderr.indexOf("● plan"), stderr.lastIndexOf("\n\n~"));
  expect(shown.replace(/ · [\d.]+s$|^ {2}└ [\d.]+s\n/gm, "")).toMatchInlineSnapshot(`
    "● plan
      ✓ Look
      ▶ Fix
      ○ Test

    ● list_directory depth=1
      └ 5 items

    ● search self glob=*.py
      │ shop.py:2:    def total(self):
      │ shop.py:3:        return sum(self.items)
      └ 2 lines in 1 file

    ● search nowhere
      └ No matches

    ● outline shop.py
      └ 2 definitions

    ● outline notes.txt
      └ ✗ notes.txt is not, by its extension, one of TypeScript, TSX, JavaScript, Python, Go, Rust, Java, C, C++, C#, Ruby, PHP, shell. Use search or read_file.

    ● read_file shop.py
      └ 3 lines

    ● read_file notes.txt limit=2
      └ Lines 1-2 of 3

    ● read_file shot.png
      └ An image of 400×400 pixels

    ● read_file torn.png
      └ ✗ torn.png is damaged, or of a kind that cannot be decoded, so it is not shown.

    ● edit_file shop.py
      └ ✗ old_text was not found. Nothing was written. The nearest text is:
        2      def total(self):

    ● edit_file shop.py
      │ @@ -1,3 +1,3 @@
      │  class Cart:
      │      def total(self):
      │ -        return sum(self.items)
      │ +        return sum(self.items
      └ ! This seems to have introduced a syntax error near line 3: invalid syntax

    ● write_file shop.py
      │ @@ -2,2 +2,3 @@
      │      def total(self):
      │          return sum(self.items
      │ +# More

    ● write_file new.js
      │ @@ -0,0 +1,20 @@
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ +f();
      │ … 8 more lines"
  `);

  const results = blocksOf(server.requests[1].messages.at(-1)!.content) as any[];
  const images = results
    .flatMap(({ content }) => blocksOf(content))
    .filter(({ type }) => type === "image") as any[];
  expect(images.map(({ source }) => decoded(source.data))).toMatchObject([{ width: 400, height: 400 }]);
  expect(JSON.stringify(results[11].content)).toMatch(
    /syntax error near line \d.*3\\t {8}return sum\(self.items"/,
  );
});
