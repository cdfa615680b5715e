import { text } from "./values.js";

export const allowedHostSchema = text("HOST or HOST:PORT");
export const forwardSchema = text("a port");
export const publishSchema = text("a port");
