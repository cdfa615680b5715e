import { applyPatch, PatchRejected } from "../check/patch.js";
import { runLogged } from "./check-log.js";
import { upload } from "./folders.js";
import type { Grade } from "./records.js";
import type { Grader } from "./task.js";

export function timedOut(timeoutMs: number): Grade {
  return { passed: false, reason: `The check took more than ${timeoutMs / 1000} s.`, timed_out: true };
}

/** Grades by a command's exit status, with the folder `files` laid over the patched project. */
export function commandGrader(command: string, files: string | undefined): Grader {
  return {
    sandbox: "fresh",
    async grade({ sandbox, shell, redactor, patch, signal, timeoutMs }) {
      try {
        await applyPatch(sandbox, patch, signal);
      } catch (error) {
        if (!(error instanceof PatchRejected)) throw error;
        return { passed: false, reason: "The patch does not apply.", output: error.message };
      }
      if (files) await upload(sandbox, files, sandbox.root, signal);
      const timeout = timeoutMs / 1000;
      const check = await runLogged(sandbox, { command, timeout, redactor, signal, shell });
      const { passed, exit_code, output } = check;
      if (check.timed_out) return { ...timedOut(timeoutMs), output };
      return {
        passed,
        exit_code,
        output,
        reason: passed ? "The check passed." : `The check exited with ${exit_code}.`,
      };
    },
  };
}
