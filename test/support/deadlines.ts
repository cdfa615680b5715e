/**
 * For hooks, which is where programs are installed and images copied. On a new machine whichever file comes first
 * pays for that, and the others wait for it, so it never belongs in a test.
 */
export const SET_UP_MS = 15 * 60_000;
