import { bashTool } from "./bash.js";
import { editFileTool } from "./edit-file.js";
import { jobTool } from "./job.js";
import { listDirectoryTool } from "./list-directory.js";
import { outlineTool } from "./outline.js";
import { planTool } from "./plan.js";
import { readFileTool } from "./read-file.js";
import { searchTool } from "./search.js";
import type { BuiltinTool } from "./tool.js";
import { writeFileTool } from "./write-file.js";

export const BUILTIN_TOOLS: readonly BuiltinTool[] = [
  bashTool,
  readFileTool,
  writeFileTool,
  editFileTool,
  listDirectoryTool,
  searchTool,
  jobTool,
  outlineTool,
  planTool,
];
