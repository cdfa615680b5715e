import { describe } from "vitest";
import { shellCases } from "./shell.js";
import type { Target } from "./target.js";

/** What every back end must do. The cases work through the sandbox alone, unless the target can mount. */
export function conformance(target: Target) {
  const suites = { shell: shellCases };
  describe.each(Object.entries(suites))("%s", (_name, cases) => {
    cases(target);
  });
}
