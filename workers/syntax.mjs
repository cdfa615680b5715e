import { indentationFaults, parseFaults } from "./faults.mjs";
import { serve } from "./serve.mjs";
import { difference, parse, parseAgain, treeSitter, useGrammar } from "./trees.mjs";

/** @import { Language, Node, Query, Tree } from "@vscode/tree-sitter-wasm" */
/** @import { Definition, Faults, FaultsJob, Outline, OutlineJob } from "../src/syntax/parser.js" */

/** Nodes that only put a keyword before a definition. */
const KEYWORDS = ["export_statement", "type_declaration"];

/** @type {Map<string, Query>} */
const queries = new Map();

serve(async (/** @type {OutlineJob | FaultsJob} */ job) => {
  const grammar = await useGrammar(job.grammar);
  const tree = parseAgain(`${job.grammar} ${job.path}`, job.text);
  return "query" in job ? outline(job, tree, grammar) : faults(job, tree);
});

/**
 * @param {OutlineJob} job
 * @param {Tree} tree
 * @param {Language} grammar
 * @returns {Outline}
 */
function outline(job, { rootNode }, grammar) {
  const query = queries.get(job.grammar) ?? new treeSitter.Query(grammar, job.query);
  queries.set(job.grammar, query);
  const definitions = query.matches(rootNode).flatMap(({ captures }) => {
    /** @param {string} name */
    const captured = (name) => captures.find((capture) => capture.name === name)?.node;
    const node = captured("definition");
    return node ? [definition(node, captured("body") ?? node.childForFieldName("body"))] : [];
  });
  return { definitions, fault: parseFaults(rootNode)[0] };
}

/**
 * @param {Node} node
 * @param {Node | null} body
 * @returns {Definition}
 */
function definition(node, body) {
  const { startIndex, endIndex, startPosition, endPosition, parent } = node;
  const name = node.childForFieldName("name");
  const keyworded =
    parent && KEYWORDS.includes(parent.type) && parent.startPosition.row === startPosition.row;
  // Annotations on the lines above the name are left out.
  const below = name && name.startPosition.row > startPosition.row;
  // So are comments between the head and the body.
  let head = body?.previousSibling;
  while (head?.isExtra) head = head.previousSibling;
  return {
    start: startIndex,
    end: endIndex,
    firstLine: startPosition.row + 1,
    lastLine: endPosition.row + (endPosition.column > 0 ? 1 : 0),
    headStart: below ? name.startIndex - name.startPosition.column : (keyworded ? parent : node).startIndex,
    headEnd: head?.endIndex ?? body?.startIndex,
  };
}

/**
 * The old text is parsed only if the new one has a fault.
 * @param {FaultsJob} job
 * @param {Tree} tree
 * @returns {Faults}
 */
function faults({ grammar, before, text }, tree) {
  const { startPosition, oldEndPosition, newEndPosition } = difference(before, text);
  /**
   * @param {Tree} tree
   * @param {typeof startPosition} end
   */
  function faultsIn({ rootNode }, end) {
    if (grammar !== "python" || rootNode.hasError) return parseFaults(rootNode);
    // With a margin: removing a block's last statement empties it from the line above.
    const from = { row: Math.max(startPosition.row - 20, 0), column: 0 };
    return indentationFaults(rootNode, from, { row: end.row + 2, column: 0 });
  }
  const after = faultsIn(tree, newEndPosition);
  if (after.length === 0) return { before: [], after };
  const old = parse(before);
  const found = { before: faultsIn(old, oldEndPosition), after };
  old.delete();
  return found;
}
