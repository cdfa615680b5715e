import assert from "node:assert/strict";
import { test } from "node:test";
import { parseDuration } from "./duration.mjs";

await test("adds up every part", () => {
  assert.equal(parseDuration("45s"), 45);
  assert.equal(parseDuration("1h30m"), 5400);
  assert.equal(parseDuration("2h0m5s"), 7205);
});

await test("refuses what is not a duration", () => {
  for (const text of ["", "soon", "5x", "1h later"]) assert.throws(() => parseDuration(text), RangeError);
});
