import { defineConfig } from "vitest/config";
import { provided } from "../../scripts/cluster/provided.js";
import base from "../../vitest.config.js";

const ALONE = ["test/kubernetes/cluster/node-link.test.ts"];

const group = (name: string, groupOrder: number, include: string[], exclude: string[] = []) => ({
  test: { ...base.test, name, include, exclude, sequence: { groupOrder }, testTimeout: 600_000 },
});

export default defineConfig({
  test: {
    projects: [
      group("together", 0, ["test/kubernetes/cluster/*.test.ts"], ALONE),
      ...(provided().isPrivate ? [group("alone", 1, ALONE)] : []),
    ],
  },
});
