import { isMap, isNode, isScalar, isSeq, type Node, parseAllDocuments, visit } from "yaml";
import { messageOf } from "../../agent/errors.js";
import { faultAt, lineFinder, NOT_A_TASK, type Row } from "./row.js";

const NULL = /^(~|null|Null|NULL|)$/;

/** A sequence, a sequence under `tasks`, or one task a document. Anchors and merge keys work. */
export function yamlRows(text: string, path: string): Row[] {
  const lineAt = lineFinder(text);
  // Failsafe keeps every value as text: `check: true` is a command, and `ref: 1234e56` a commit.
  const documents = parseAllDocuments(text, {
    schema: "failsafe",
    merge: true,
    prettyErrors: false,
    logLevel: "silent",
  });
  return documents.flatMap((document) => {
    const [error] = document.errors;
    if (error) throw faultAt(path, lineAt(error.pos[0]), `this is not valid YAML: ${error.message}.`);
    visit(document, {
      Scalar(key, node) {
        // Without its `!`, a check would mean the opposite.
        if (node.tag === "!" || node.tag?.match(/^!\w/)) {
          throw faultAt(
            path,
            lineAt(node.range?.[0] ?? 0),
            "YAML reads a leading ! as a tag. Put the value in quotes.",
          );
        }
        if (key !== "key" && node.type === "PLAIN" && NULL.test(String(node.value))) node.value = null;
      },
    });
    return itemsOf(document.contents).map((item) => {
      const line = lineAt(item.range?.[0] ?? 0);
      let value: unknown;
      try {
        value = item.toJS(document);
      } catch (cause) {
        throw faultAt(path, line, `this is not valid YAML: ${messageOf(cause)}.`);
      }
      if (typeof value !== "object" || value === null || Array.isArray(value))
        throw faultAt(path, line, NOT_A_TASK);
      return { place: `line ${line}`, fields: Object.entries(value) };
    });
  });
}

function itemsOf(root: unknown): Node[] {
  const named = isMap(root) && root.items.find(({ key }) => String(key).toLowerCase() === "tasks");
  const list = named ? named.value : root;
  const items: unknown[] = isSeq(list) ? list.items : [list];
  return items.filter(isNode).filter((item) => !isScalar(item) || item.value !== null);
}
