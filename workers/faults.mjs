/** @import { Node, Point } from "@vscode/tree-sitter-wasm" */
/** @import { Fault } from "../src/syntax/parser.js" */

const MAX_FAULTS = 1000;

/**
 * The innermost errors, since the parser may wrap much sound code around one.
 * @param {Node} root
 */
export function parseFaults(root) {
  /** @type {Fault[]} */
  const faults = [];
  const pending = root.hasError ? [root] : [];
  for (let node = pending.pop(); node && faults.length < MAX_FAULTS; node = pending.pop()) {
    const broken = present(node.children).filter((child) => child.hasError);
    for (const child of broken.toReversed()) pending.push(child);
    if (broken.length > 0) continue;
    if (node.isMissing) faults.push(fault(node, `missing ${node.isNamed ? node.type : `"${node.type}"`}`));
    else faults.push(fault(node.isError ? firstStray(node) : node, "invalid syntax"));
  }
  return faults;
}

/**
 * An error that swallowed whole statements goes wrong where they stop.
 * @param {Node} error
 */
function firstStray(error) {
  const whole = /comment|(statement|declaration|definition|item|package_clause)$/;
  return present(error.children).find((child) => !whole.test(child.type)) ?? error;
}

/**
 * Python's grammar accepts any indentation, which is just what an edit most often gets wrong.
 * @param {Node} root
 * @param {Point} from
 * @param {Point} to
 */
export function indentationFaults(root, from, to) {
  /** @type {Fault[]} */
  const faults = [];
  for (const block of [root, ...present(root.descendantsOfType("block", from, to))]) {
    const statements = present(block.namedChildren).filter((child) => !child.isExtra);
    if (block !== root && statements.length === 0) faults.push(fault(block, "expected an indented block"));
    const column = block === root ? 0 : statements[0]?.startPosition.column;
    for (const [index, statement] of statements.entries()) {
      const { row, column: at } = statement.startPosition;
      if (at === column || row === statements[index - 1]?.endPosition.row) continue;
      faults.push(fault(statement, "unexpected indentation"));
      break;
    }
  }
  return faults;
}

/**
 * @param {Node} node
 * @param {string} what
 * @returns {Fault}
 */
function fault(node, what) {
  return { line: node.startPosition.row + 1, what, token: node.text.slice(0, 40).split("\n", 1)[0] ?? "" };
}

/** @param {(Node | null)[]} nodes */
function present(nodes) {
  return nodes.filter((node) => node !== null);
}
