export * from "../../format.js";
