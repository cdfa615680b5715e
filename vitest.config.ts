import { defineConfig } from "vitest/config";
import { SET_UP_MS } from "./test/support/deadlines.js";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // These need a cluster: npm run test:kubernetes.
    exclude: ["test/kubernetes/cluster/**"],
    setupFiles: ["test/support/setup.ts"],
    // Deadlines for a hang, not measures of speed.
    testTimeout: 120_000,
    hookTimeout: SET_UP_MS,
    maxWorkers: 3,
  },
});
