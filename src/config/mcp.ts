import { z } from "zod";

/** The usual `mcpServers` object. */
export const mcpServersSchema = z.record(z.string(), z.unknown(), { error: "an object of servers by name" });
