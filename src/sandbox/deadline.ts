/** Not `AbortSignal.any` with a timeout, which Node 20 may collect before it fires. */
export function deadline(ms: number, outer?: AbortSignal): { signal: AbortSignal; release: () => void } {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(new Error(`no answer in ${ms / 1000} s`)), ms).unref();
  return {
    signal: outer ? AbortSignal.any([late.signal, outer]) : late.signal,
    release: () => clearTimeout(timer),
  };
}
