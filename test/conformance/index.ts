import { describe } from "vitest";
import { execCases } from "./exec.js";
import { fileCases } from "./files.js";
import { findingCases } from "./finding.js";
import { isolationCases } from "./isolation.js";
import { jobCases } from "./jobs.js";
import { shellCases } from "./shell.js";
import type { Target } from "./target.js";

/** What every back end must do. The cases work through the sandbox alone, unless the target can mount. */
export function conformance(target: Target) {
  const suites = {
    exec: execCases,
    shell: shellCases,
    jobs: jobCases,
    isolation: isolationCases,
    files: fileCases,
    finding: findingCases,
  };
  describe.each(Object.entries(suites))("%s", (_name, cases) => {
    cases(target);
  });
}
