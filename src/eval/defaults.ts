/** Apart, so that `--help` can show them without loading a batch's code. */
export const DEFAULTS = { concurrency: 4, checkMinutes: 10 };
