/**
 * Works through `items` in order, `width` at a time. After a failure or an abort no more are started, and it
 * settles when those under way have. Each has a signal of its own, so that nothing of it hangs on the batch's.
 */
export async function inParallel<Item>(
  items: readonly Item[],
  width: number,
  signal: AbortSignal,
  work: (item: Item, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const queue = items.values();
  const running = new Set<AbortController>();
  const failures: unknown[] = [];
  function stop(): void {
    for (const controller of running) controller.abort(signal.reason);
  }
  async function worker(): Promise<void> {
    for (const item of queue) {
      if (signal.aborted || failures.length > 0) return;
      const controller = new AbortController();
      running.add(controller);
      await work(item, controller.signal).catch((error: unknown) => failures.push(error));
      running.delete(controller);
      // Node keeps a signal made by `any` alive for as long as it has a listener and has not aborted.
      controller.abort();
    }
  }
  signal.addEventListener("abort", stop);
  await Promise.all(Array.from({ length: width }, worker));
  signal.removeEventListener("abort", stop);
  if (failures.length > 0) throw signal.reason ?? failures[0];
}
