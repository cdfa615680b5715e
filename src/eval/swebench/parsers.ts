import { django } from "./django.js";
import { linesOf } from "./lines.js";
import { numberedButtons, passOrFail, plain, type Report, shortPaths, wholeNames } from "./pytest.js";
import { sympy } from "./sympy.js";

type Parser = (lines: readonly string[]) => Iterable<Report>;

function byLine(read: (line: string) => Report | undefined): Parser {
  return (lines) => lines.map(read).filter((report) => report !== undefined);
}

/** By the names that a record's `log_parser` uses. */
const PARSERS = {
  parse_log_astroid: byLine(plain),
  parse_log_astropy: byLine(wholeNames),
  parse_log_django: django,
  parse_log_flask: byLine(plain),
  parse_log_marshmallow: byLine(plain),
  parse_log_matplotlib: byLine(numberedButtons),
  parse_log_pvlib: byLine(plain),
  parse_log_pydicom: byLine(shortPaths),
  parse_log_pylint: byLine(shortPaths),
  parse_log_pytest: byLine(plain),
  parse_log_pytest_options: byLine(shortPaths),
  parse_log_pytest_v2: byLine(wholeNames),
  parse_log_pyvista: byLine(plain),
  parse_log_requests: byLine(shortPaths),
  parse_log_scikit: byLine(wholeNames),
  parse_log_seaborn: byLine(passOrFail),
  parse_log_sphinx: byLine(wholeNames),
  parse_log_sqlfluff: byLine(plain),
  parse_log_sympy: sympy,
  parse_log_xarray: byLine(plain),
} satisfies Record<string, Parser>;

export type ParserName = keyof typeof PARSERS;
export const PARSER_NAMES = Object.keys(PARSERS) as ParserName[];

/** Each test's status. The last word on a test stands. */
export function parseLog(parser: ParserName, log: string): Map<string, string> {
  return new Map(PARSERS[parser](linesOf(log)));
}
