import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

export default defineConfig({
  test: {
    ...base.test,
    include: ["test/kubernetes/cluster/*.test.ts"],
    exclude: [],
    testTimeout: 600_000,
  },
});
