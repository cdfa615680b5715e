import * as z from "zod";
import { didYouMean } from "./suggest.js";

const MAX_SERVERS = 32;
const MAX_TEXT = 32 * 1024;

/** Keys that other clients write, and that mean nothing here. */
const IGNORED = ["alwaysAllow", "autoApprove", "description", "name", "timeout", "transportType", "trust"];
const REMOTE = ["url", "serverUrl", "httpUrl"];

const word = z
  .string()
  .max(MAX_TEXT)
  .regex(/^[^\0]*$/);
const scalar = z.union([word, z.number(), z.boolean()]).transform(String);

const serverSchema = z.object({
  type: z.enum(["stdio", "local"]).optional(),
  command: word.min(1).optional(),
  args: z.array(scalar).max(1000).optional(),
  env: z.record(z.string().regex(/^[A-Za-z_]\w*$/), scalar).optional(),
  cwd: word.optional(),
  tools: z.array(word).optional(),
  disabled: z.boolean().optional(),
});

export type McpServer = z.output<typeof serverSchema>;

const WANTED: Record<keyof McpServer, string> = {
  type: '"stdio"',
  command: "a program's name or path",
  args: "a list of strings",
  env: "an object of variables, each named with letters, digits and _",
  cwd: "a path",
  tools: "a list of tools' names",
  disabled: "true or false",
};

/** The usual `mcpServers` object. Each message follows "mcpServers must be". */
export const mcpServersSchema = z.preprocess(
  (servers: Record<string, z.input<typeof serverSchema>>, context) => {
    const refuse = (message: string): void => context.addIssue({ code: "custom", message });
    if (!isObject(servers)) refuse("an object of servers by name");
    else if (Object.keys(servers).length > MAX_SERVERS) refuse(`at most ${MAX_SERVERS} servers`);
    else {
      const inUse = Object.entries(servers).filter(([, server]) => server?.disabled !== true);
      for (const [name, server] of inUse) {
        const fault = faultIn(server);
        if (fault) refuse(`servers that can run in the sandbox, but ${quoted(name)} ${fault}`);
      }
      // A disabled server is kept by name, so that it can switch off an earlier one.
      const off = Object.keys(servers).map((name) => [name, { disabled: true }]);
      return Object.fromEntries([...off, ...inUse]);
    }
    return servers;
  },
  z.record(z.string(), serverSchema),
);

/** It never quotes a value, which may be a token. */
function faultIn(server: unknown): string | undefined {
  if (!isObject(server)) return 'is not an object, such as { "command": "node", "args": ["server.js"] }';
  const keys = Object.keys(server);
  if (
    keys.some((key) => REMOTE.includes(key)) ||
    /http|sse|ws|remote/i.test(JSON.stringify(server.type ?? ""))
  ) {
    return "is remote, and only stdio is supported. Run a stdio bridge to it, and pass --allow-host";
  }
  const known = Object.keys(WANTED);
  const unknown = keys.find((key) => !known.includes(key) && !IGNORED.includes(key));
  if (unknown !== undefined) {
    const meant = didYouMean(unknown, known).replace(/ Did you mean (.*)\?/, " (did you mean $1?)");
    return `has the unknown key ${quoted(unknown)}${meant}`;
  }
  const key =
    server.command === undefined ? "command" : serverSchema.safeParse(server).error?.issues[0]?.path[0];
  return key === undefined ? undefined : `needs "${String(key)}" to be ${WANTED[key as keyof McpServer]}`;
}

function quoted(name: string): string {
  return JSON.stringify(name.slice(0, 60));
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
