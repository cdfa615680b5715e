import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../src/package.js";

const imports = readdirSync(packagePath("src"), { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".ts"))
  .flatMap((file) =>
    [...readFileSync(packagePath("src", file), "utf8").matchAll(/(?:from |import\()"([^"\s]+)"/g)].map(
      ([, name]) => ({
        file,
        from: file.split("/")[0],
        to: name.startsWith(".") ? join(dirname(file), name).split("/")[0] : name,
        local: name.startsWith("."),
      }),
    ),
  );

const offenders = (breaks) => imports.filter(breaks).map(({ file, to }) => `${file} → ${to}`);
const rank = (folder) => ({ cli: 3, "index.ts": 3, workflows: 2, eval: 2, fix: 2, report: 2 })[folder] ?? 1;

test("imports run one way", () => {
  expect(imports.length).toBeGreaterThan(100);
  expect(offenders(({ from, to, local }) => local && rank(to) > rank(from))).toEqual([]);
});

test("agent and sandbox import no other folder", () => {
  expect(
    offenders(({ from, to, local }) => ["agent", "sandbox"].includes(from) && local && to !== from),
  ).toEqual([]);
});

test("the loop and the tools cannot touch the host", () => {
  const host = /^(node:)?(fs|child_process)\b|^(dockerode|docker|workspace|runs)$/;
  expect(offenders(({ from, to }) => ["agent", "tools"].includes(from) && host.test(to))).toEqual([]);
});

test("only a back end knows its client", () => {
  const clients = { dockerode: "docker", "@kubernetes/client-node": "kubernetes" };
  expect(offenders(({ from, to }) => to in clients && clients[to] !== from)).toEqual([]);
});
