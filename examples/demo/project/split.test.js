import assert from "node:assert/strict";
import { test } from "node:test";
import { split } from "./split.js";

void test("an even bill splits evenly", () => {
  assert.deepEqual(split(900, 3), [300, 300, 300]);
});

void test("no cent is lost or invented", () => {
  assert.deepEqual(split(1000, 3), [334, 333, 333]);
  assert.deepEqual(split(200, 3), [67, 67, 66]);
});

void test("somebody must pay", () => {
  assert.throws(() => split(100, 0), RangeError);
});
