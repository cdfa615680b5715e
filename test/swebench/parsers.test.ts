import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { PARSER_NAMES, parseLog } from "../../src/eval/swebench/parsers.js";

const read = (parser, ...lines) => Object.fromEntries(parseLog(parser, lines.join("\n")));

describe("pytest", () => {
  test("reads the summary, and ends a name at its first space", () => {
    expect(
      read(
        "parse_log_pytest",
        "PASSED t.py::a",
        "FAILED t.py::b - assert 1 == 2",
        "ERROR t.py::c",
        "XFAIL t.py::d",
        "PASSED t.py::e[two words]",
        "SKIPPED [2] t.py:9: no display",
        "  PASSED t.py::indented",
        "PASSED",
      ),
    ).toEqual({
      "t.py::a": "PASSED",
      "t.py::b": "FAILED",
      "t.py::c": "ERROR",
      "t.py::d": "XFAIL",
      "t.py::e[two": "PASSED",
    });
  });

  test("keeps a wrapped progress line, which two records expect as a test", () => {
    expect(read("parse_log_pytest", "PASSED      [100%]")).toEqual({ "[100%]": "PASSED" });
  });

  test("lets an error in teardown overrule a pass", () => {
    expect(read("parse_log_flask", "PASSED t.py::a", "ERROR t.py::a")).toEqual({ "t.py::a": "ERROR" });
  });

  test.each([
    ["a[/tmp/x1/data.py]", "a[/data.py]"],
    ["a[//host/path]", "a[//host/path]"],
    ["a[/lib/*.py]", "a[/lib/*.py]"],
    ["a[x[1]]tail", "a[x[1]]"],
    ["a[open", "a[open"],
  ])("for requests and pylint, names %s as %s", (printed, name) => {
    expect(read("parse_log_requests", `PASSED ${printed}`)).toEqual({ [name]: "PASSED" });
    expect(read("parse_log_pylint", `PASSED ${printed}`)).toEqual({ [name]: "PASSED" });
  });

  test("for Matplotlib, numbers the mouse buttons", () => {
    expect(read("parse_log_matplotlib", "PASSED a[MouseButton.LEFT-MouseButton.RIGHT]")).toEqual({
      "a[1-3]": "PASSED",
    });
  });

  test.each(["parse_log_astropy", "parse_log_scikit", "parse_log_sphinx"])(
    "%s drops colours, keeps spaces and takes a status at either end",
    (parser) => {
      expect(
        read(
          parser,
          "\x1b[32mPASSED\x1b[0m t.py::\x1b[1ma[two  words]\x1b[0m",
          "FAILED t.py::b[x y] - assert a - b",
          "t.py::c XFAIL",
          "SKIPPED [1] t.py:3: why",
        ),
      ).toEqual({ "t.py::a[two words]": "PASSED", "t.py::b[x y]": "FAILED", "t.py::c": "XFAIL" });
    },
  );

  test("for seaborn, takes only passes and failures, from progress lines too", () => {
    expect(
      read(
        "parse_log_seaborn",
        "t.py::a PASSED [ 50%]",
        "PASSED t.py::b",
        "FAILED t.py::c - no",
        "XFAIL t.py::d",
      ),
    ).toEqual({ "t.py::a": "PASSED", "t.py::b": "PASSED", "t.py::c": "FAILED" });
  });
});

describe("Django", () => {
  test("names a test by its line, or by its docstring if it has one", () => {
    expect(
      read(
        "parse_log_django",
        "test_a (m.T) ... ok",
        "test_b (m.T)",
        "Says what it does. ... FAIL",
        "test_c (m.T) ... ERROR",
        "test_d (m.T) ... skipped 'no database'",
        "FAIL: test_b (m.T)",
        "ERROR:",
      ),
    ).toEqual({
      "test_a (m.T)": "PASSED",
      "Says what it does.": "FAILED",
      "test_c (m.T)": "ERROR",
      "test_d (m.T)": "SKIPPED",
      test_b: "FAILED",
    });
  });

  test.each([
    ["the test's own output", ["test_a (m.T) ... a warning", "more", "ok"]],
    [
      "Django's banner",
      ["test_a (m.T) ... Testing against Django installed in '/x'", "Other ... thing", "(0 silenced).", "ok"],
    ],
  ])("finds a pass that %s pushed to a later line", (_what, lines) => {
    expect(read("parse_log_django", ...lines)["test_a (m.T)"]).toBe("PASSED");
  });

  test("parts a test's name from the migration printed before it", () => {
    expect(
      read("parse_log_django", "  Applying sites.0002_alter_domain_unique...test_no_migrations (m.T) ... ok"),
    ).toEqual({ "test_no_migrations (m.T)": "PASSED" });
  });
});

test("SymPy's expected failures and skips are no result", () => {
  expect(
    read(
      "parse_log_sympy",
      "test_a ok",
      "test_b F",
      "test_c E",
      "test_d f",
      "test_e Slow s",
      "____ pkg/test_x.py:test_b ____",
    ),
  ).toEqual({ test_a: "PASSED", test_b: "FAILED", test_c: "ERROR", "pkg/test_x.py:test_b": "FAILED" });
});

describe("every parser", () => {
  const DIALECTS = {
    parse_log_django: (name, ok) => `${name} ... ${ok ? "ok" : "FAIL"}`,
    parse_log_sympy: (name, ok) => `${name} ${ok ? "ok" : "F"}`,
  };
  const summary = (name, ok) => (ok ? `PASSED ${name}` : `FAILED ${name} - why`);

  test("recovers what was printed, among other lines and with any line ending", () => {
    fc.assert(
      fc.property(
        fc.constantFrom(...PARSER_NAMES),
        fc.dictionary(fc.stringMatching(/^test_[a-z\d_é]{1,12}$/), fc.boolean(), { noNullPrototype: true }),
        fc.stringMatching(/^[-= #a-j]{0,30}$/),
        fc.constantFrom("\n", "\r\n", "\r"),
        (parser, tests, noise, ending) => {
          const print = DIALECTS[parser] ?? summary;
          const log = Object.entries(tests).flatMap(([name, ok]) => [noise, print(name, ok)]);
          expect([...parseLog(parser, log.join(ending))]).toEqual(
            Object.entries(tests).map(([name, ok]) => [name, ok ? "PASSED" : "FAILED"]),
          );
        },
      ),
      { numRuns: 500 },
    );
  });

  const PIECES = [
    "FAILED",
    "ERROR",
    "FAIL:",
    "SKIPPED",
    " ... ",
    " - ",
    " ",
    "\n",
    "[",
    "]",
    "/",
    "test_",
    ".py:",
  ];

  test("finds no pass in a log that never says so, however garbled", () => {
    const piece = fc.oneof(fc.constantFrom(...PIECES), fc.stringMatching(/^[\0-@é\u2028]{0,4}$/));
    fc.assert(
      fc.property(fc.constantFrom(...PARSER_NAMES), fc.array(piece, { maxLength: 40 }), (parser, pieces) => {
        expect([...parseLog(parser, pieces.join("")).values()]).not.toContain("PASSED");
      }),
      { numRuns: 2000 },
    );
  });

  // Any of these would take hours if a pattern backtracked.
  test.each([" ", "[", "[1", " a.py:", " ... ", " ... Testing against Django installed in \n"])(
    "gets through a megabyte of %j",
    (piece) => {
      const log = `FAILED a${piece.repeat(2 ** 20 / piece.length)}x`;
      for (const parser of PARSER_NAMES) expect([...parseLog(parser, log).values()]).not.toContain("PASSED");
    },
  );
});
