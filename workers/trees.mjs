import { createRequire } from "node:module";

/** @import { Language, Point, Tree } from "@vscode/tree-sitter-wasm" */

const require = createRequire(import.meta.url);
/** @type {typeof import("@vscode/tree-sitter-wasm")} */
export const treeSitter = require("@vscode/tree-sitter-wasm");

const PAGES_IN_A_MIB = 16;
const MAX_KEPT = 8;
const MAX_KEPT_TEXT = 512 * 1024;

// Left to itself it would grow to 2 GiB, and print to our stderr when it gave up.
const { Memory } = /** @type {any} */ (globalThis).WebAssembly;
const wasmMemory = new Memory({ initial: 32 * PAGES_IN_A_MIB, maximum: 256 * PAGES_IN_A_MIB });
await treeSitter.Parser.init(/** @type {any} */ ({ wasmMemory, printErr() {} }));

const parser = new treeSitter.Parser();
/** @type {Map<string, Language>} */
const grammars = new Map();
/** @type {Map<string, { text: string, tree: Tree }>} */
const kept = new Map();

/** @param {string} name */
export async function useGrammar(name) {
  const path = `@vscode/tree-sitter-wasm/wasm/tree-sitter-${name}.wasm`;
  const grammar = grammars.get(name) ?? (await treeSitter.Language.load(require.resolve(path)));
  grammars.set(name, grammar);
  if (parser.language !== grammar) parser.setLanguage(grammar);
  return grammar;
}

/**
 * The caller deletes the tree.
 * @param {string} text
 * @param {Tree} [old]
 */
export function parse(text, old) {
  const tree = parser.parse(text, old);
  if (!tree) throw new Error("The parser gave no tree.");
  return tree;
}

/**
 * Parses only what differs from the last text that had this key. The tree is good until the next call.
 * @param {string} key
 * @param {string} text
 */
export function parseAgain(key, text) {
  const last = kept.get(key);
  last?.tree.edit(difference(last.text, text));
  let tree = parse(text, last?.tree);
  // How the parser recovers from an error depends on what it reused, and errors are compared.
  if (last && tree.rootNode.hasError) {
    tree.delete();
    tree = parse(text);
  }
  forget(key);
  for (const [other, { text }] of kept) {
    if (kept.size >= MAX_KEPT || text.length > MAX_KEPT_TEXT) forget(other);
  }
  kept.set(key, { text, tree });
  return tree;
}

/** @param {string} key */
function forget(key) {
  kept.get(key)?.tree.delete();
  kept.delete(key);
}

/**
 * The one edit that covers every change.
 * @param {string} before
 * @param {string} after
 */
export function difference(before, after) {
  const most = Math.min(before.length, after.length);
  let head = 0;
  let tail = 0;
  while (head < most && before[head] === after[head]) head++;
  while (tail < most - head && before[before.length - tail - 1] === after[after.length - tail - 1]) tail++;
  return {
    startIndex: head,
    oldEndIndex: before.length - tail,
    newEndIndex: after.length - tail,
    startPosition: pointAt(before, head),
    oldEndPosition: pointAt(before, before.length - tail),
    newEndPosition: pointAt(after, after.length - tail),
  };
}

/**
 * @param {string} text
 * @param {number} index
 * @returns {Point}
 */
function pointAt(text, index) {
  let row = 0;
  let lineStart = 0;
  for (let at = text.indexOf("\n"); at !== -1 && at < index; at = text.indexOf("\n", at + 1)) {
    row++;
    lineStart = at + 1;
  }
  return { row, column: index - lineStart };
}
