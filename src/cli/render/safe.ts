export * from "../../safe.js";
