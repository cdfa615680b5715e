import type { Finding } from "../agent/check.js";
import type { Redactor } from "../agent/redactor.js";
import { defused } from "../text/safe.js";
import { binaryGain } from "./binary.js";
import { isInstalled, type Matcher } from "./patterns.js";
import { joinPatch, type Section, splitPatch } from "./sections.js";
import { type Suspicions, suspectsIn } from "./suspects.js";

export interface Rules extends Suspicions {
  /** The project's folder beneath the top of its repository, where a patch's paths start. */
  prefix?: string;
  allowTestEdits: boolean;
  redactor: Redactor;
}

/** The part of the agent's changes that may be verified and delivered. */
export interface Candidate {
  patch: Buffer;
  leftOut: Finding[];
  review: Finding[];
}

export function candidateOf(changes: Buffer, rules: Rules): Candidate {
  const sections = splitPatch(changes, rules.prefix);
  const reasons = new Map<string, string>();
  for (const section of sections) {
    const reason = objectionTo(section, rules);
    if (reason) reasons.set(section.path, reason);
  }
  const displaces = collidesWith([...reasons.keys()]);
  for (const { path } of sections) {
    if (!reasons.has(path) && displaces(path))
      reasons.set(path, "takes the place of a file that is left out");
  }
  const kept = sections.filter(({ path }) => !reasons.has(path));
  return {
    patch: joinPatch(kept),
    leftOut: [...reasons].map(([path, reason]) => ({ path, reason })),
    review: suspectsIn(kept, rules),
  };
}

function objectionTo({ path, change, added, bytes }: Section, rules: Rules): string | undefined {
  if (isInstalled(path)) return "is an installed dependency or a cache";
  if (change !== "added" && !rules.allowTestEdits && rules.isTest(path)) return "is an existing test";
  // Later steps of a job, which we cannot defuse, print the names of the files that they commit.
  if (change === "added" && defused(path) !== path) return "has a name that a CI runner would obey";
  const text = [path, ...added, binaryGain(bytes).toString()].join("\n");
  return rules.redactor.text(text) === text ? undefined : "holds the value of a secret";
}

/** A file cannot be where another's folder is, such as a link that replaces the folder of tests. */
function collidesWith(paths: readonly string[]): Matcher {
  const files = new Set(paths);
  const folders = new Set(paths.flatMap(foldersOf));
  return (path) => folders.has(path) || foldersOf(path).some((folder) => files.has(folder));
}

function foldersOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}
