// The scripts here run in worker threads. They are JavaScript, typed in comments, so that the source, the library
// and the bundled command can all start the same file.
import { parentPort } from "node:worker_threads";

/**
 * Answers each job. A failure ends the thread, since WebAssembly that has trapped cannot be trusted again.
 * @template Job
 * @param {(job: Job) => unknown} answer
 */
export function serve(answer) {
  parentPort?.on("message", (job) => {
    Promise.resolve(answer(job)).then(
      (result) => parentPort?.postMessage(result),
      (error) =>
        queueMicrotask(() => {
          throw error;
        }),
    );
  });
}
