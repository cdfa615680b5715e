import { expect, test } from "vitest";
import { LANGUAGES, languageOf } from "../../src/syntax/languages.js";
import { outlineOf } from "../../src/syntax/outline.js";

const outline = async (path, text) => (await outlineOf(path, text, languageOf(path)!)).split("\n");

const SAMPLES: [path: string, source: string, outline: string[]][] = [
  [
    "a.ts",
    `// function notThis() {}
const text = "😀 class NorThis {}";
export interface Shape { area(): number }
export abstract class Box<T> {
  @logged
  async open(
    force: boolean,
  ): Promise<T> {
    const local = 1;
  }
  close = () => {};
}
export const add = (a: number) => a;
type Id = string;
enum Kind { A }`,
    [
      '2\tconst text = "😀 class NorThis {}"',
      "3\texport interface Shape",
      "3\t  area(): number",
      "4-12\texport abstract class Box<T>",
      "6-10\t  async open(force: boolean): Promise<T>",
      "11\t  close = ()",
      "13\texport const add = (a: number)",
      "14\ttype Id = string",
      "15\tenum Kind",
    ],
  ],
  [
    "a.tsx",
    "export default function App() {\r\n  return <p>it's</p>;\r\n}\r\n",
    ["1-3\texport default function App()"],
  ],
  [
    "a.js",
    'const fs = require("fs");\nclass A { get b() {} }\nA.prototype.c = function (d) {};\nfunction* e() { return <i />; }',
    ["2\tclass A", "2\t  get b()", "3\tA.prototype.c = function (d)", "4\tfunction* e()"],
  ],
  [
    "a.py",
    'LIMIT = {\n  1: 2,\n}\nclass A(B):\n    """def not_this(): pass"""\n    @property\n    async def b(self):\n        # one\n        # two\n        x = 1\n',
    ["1-3\tLIMIT =", "4-10\tclass A(B)", "7-10\t  async def b(self)"],
  ],
  [
    "a.go",
    "package a\ntype S struct {\n\tn int\n}\ntype I interface {\n\tM() int\n}\nfunc (s *S) M() int {\n\treturn 1\n}\nconst N = 1\n",
    [
      "2-4\ttype S struct",
      "5-7\ttype I interface",
      "6\t  M() int",
      "8-10\tfunc (s *S) M() int",
      "11\tconst N = 1",
    ],
  ],
  [
    "a.rs",
    "pub struct S;\ntrait T { fn f(&self); }\nimpl T for S {\n    #[inline]\n    fn f(&self) {}\n}\n",
    ["1\tpub struct S", "2\ttrait T", "2\t  fn f(&self)", "3-6\timpl T for S", "5\t  fn f(&self)"],
  ],
  [
    "A.java",
    "public class A {\n  A() {}\n  @Override\n  public String toString() {\n    return null;\n  }\n  record R(int x) {}\n}\n",
    ["1-8\tpublic class A", "2\t  A()", "3-6\t  public String toString()", "7\t  record R(int x)"],
  ],
  [
    "a.c",
    "struct p { int x; };\nstatic int\nf(void) { return 0; }\n",
    ["1\tstruct p", "2-3\tstatic int f(void)"],
  ],
  ["a.cs", "class A {\n  void B() {}\n}\n", ["1-3\tclass A", "2\t  void B()"]],
  ["a.rb", "class A\n  def b(c)\n    1\n  end\nend\n", ["1-5\tclass A", "2-4\t  def b(c)"]],
  ["a.php", "<?php\nclass A {\n  function b() {}\n}\n", ["2-4\tclass A", "3\t  function b()"]],
  ["a.sh", "f() {\n  echo\n}\n", ["1-3\tf()"]],
];

test.each(SAMPLES)("%s is outlined from its syntax tree", async (path, source, expected) => {
  expect(await outline(path, source)).toEqual(expected);
});

test("every language has a sample", () => {
  expect(SAMPLES.map(([path]) => languageOf(path))).toEqual(LANGUAGES);
});

test("a broken file gives what can be read, and says where it broke", async () => {
  expect(await outline("b.py", "def a(): pass\nx = )\ndef b(): pass\n")).toEqual(
    expect.arrayContaining(["1\tdef a()", "[Line 2 did not parse, so definitions may be missing]"]),
  );
  expect(await outline("c.py", "")).toEqual(["[c.py has no definitions]"]);
});

test("a long outline loses its inner levels, not its end", async () => {
  const source = Array.from({ length: 600 }, (_, n) => `class C${n}:\n  def m(): pass\n`).join("");
  expect((await outline("d.py", source)).slice(-2)).toEqual([
    "1199-1200\tclass C599",
    "[600 more are left out. Use search]",
  ]);
});

test("deep nesting and one huge line give a bounded outline", async () => {
  const lines = await outline(
    "e.js",
    `function f(${"a,".repeat(5000)}){${"function g(){".repeat(3000)}${"}".repeat(3001)}`,
  );
  expect(lines).toHaveLength(10);
  expect(lines.join("").length).toBeLessThan(500);
});
