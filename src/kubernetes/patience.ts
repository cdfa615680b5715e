/** How long each kind of trouble is put up with, in milliseconds. */
export interface Patience {
  /** The pause before a second try. It doubles each time. */
  pause: number;
  /** For room on a node or in a quota, which another attempt's end or an autoscaler may make. */
  room: number;
  /** For a pull that keeps failing. The kubelet tries three times in about 30 s. */
  pull: number;
  /** For a pod to start, whatever holds it up. */
  start: number;
  /** For an exec connection to answer a ping. */
  silence: number;
}

export const PATIENCE: Patience = {
  pause: 500,
  room: 10 * 60_000,
  pull: 45_000,
  start: 20 * 60_000,
  silence: 60_000,
};

const LONGEST_PAUSE_MS = 15_000;

/** The pause after failed try number `tries`. The jitter keeps a batch's attempts from coming back together. */
export function backOff({ pause }: Patience, tries: number): number {
  return Math.min(pause * 2 ** (tries - 1), LONGEST_PAUSE_MS) * (1 - Math.random() / 4);
}
