export { defineTool, type Tool } from "./tools/tool.js";
