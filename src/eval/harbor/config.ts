import * as z from "zod";
import { parseValue, settingsSchema } from "../../config/settings.js";
import type { Task } from "../task.js";

const text = z.string("must be text");
const positive = z.number("must be a number").positive("must be above zero");
const seconds = positive.max(14 * 86_400, "must be at most 14 days");
const table = "must be a table";
const variables = z
  .record(text.regex(/^[A-Za-z_]\w*$/), z.coerce.string(), `${table} of variables`)
  .default({});
const network = {
  network_mode: z
    .enum(["public", "no-network", "allowlist"], "must be public, no-network or allowlist")
    .optional(),
  allowed_hosts: z.array(text, "must be a list").optional(),
};
const phase = {
  ...network,
  timeout_sec: seconds.optional(),
  user: z.union([text, z.number()], "must be a name or a number").optional(),
};

/** What we use of task.toml, and what we must know to be absent. */
export const configSchema = z.object({
  steps: z.array(z.unknown(), "must be a list").default([]),
  agent: z.object(phase, table).prefault({}),
  verifier: z
    .object(
      { ...phase, env: variables, environment: z.unknown().optional(), environment_mode: text.optional() },
      table,
    )
    .prefault({}),
  solution: z.object({ env: variables }, table).prefault({}),
  environment: z
    .object(
      {
        ...network,
        allow_internet: z.boolean("must be true or false").optional(),
        docker_image: text.optional(),
        cpus: positive.optional(),
        memory_mb: positive.optional(),
        memory: text.optional(),
        workdir: text.startsWith("/", "must be an absolute path").optional(),
        env: variables,
        os: text.optional(),
        gpus: z.number("must be a number").optional(),
        mcp_servers: z.array(z.unknown(), "must be a list").default([]),
      },
      table,
    )
    .prefault({}),
});

export type Config = z.infer<typeof configSchema>;

/** What a task asks for that one plain container cannot give. Running it anyway would grade something else. */
export function unsupportedIn({ steps, agent, verifier, environment }: Config): string | undefined {
  const notRoot = ({ user = 0 }: Config["agent"]): boolean => !["root", "0"].includes(String(user));
  const needs: [boolean, string][] = [
    [steps.length > 0, "several steps"],
    [(environment.gpus ?? 0) > 0, "a GPU"],
    [(environment.os ?? "linux") !== "linux", "a system other than Linux"],
    [environment.mcp_servers.length > 0, "MCP servers"],
    [notRoot(agent) || notRoot(verifier), "a user other than root"],
    [verifier.environment !== undefined || verifier.environment_mode === "separate", "a separate verifier"],
  ];
  return needs.find(([needed]) => needed)?.[1];
}

/** Whether the tests are to have a network that the agent is not. Here they share one, which is the agent's. */
export function cutsOffTests({ agent, verifier, environment }: Config): boolean {
  const usual = modeOf(environment) ?? "public";
  const [agents, tests] = [agent.network_mode ?? usual, verifier.network_mode ?? usual];
  return agents !== "public" && tests !== "no-network" && tests !== agents;
}

function modeOf({ network_mode, allow_internet }: Config["environment"]): Config["agent"]["network_mode"] {
  if (network_mode || allow_internet === undefined) return network_mode;
  return allow_internet ? "public" : "no-network";
}

export function settingsIn({ agent, environment }: Config): Task["settings"] {
  const { shape } = settingsSchema;
  const { docker_image: image, cpus, memory_mb } = environment;
  const memory = memory_mb === undefined ? environment.memory : memory_mb * 2 ** 20;
  const { allowed_hosts = [] } = agent.network_mode ? agent : environment;
  const mode = agent.network_mode ?? modeOf(environment);
  return {
    image,
    cpus: cpus && parseValue(shape.cpus, cpus, "environment.cpus"),
    memory: memory === undefined ? undefined : parseValue(shape.memory, memory, "environment.memory"),
    timeout: agent.timeout_sec,
    network: mode && (mode === "public" ? "full" : "none"),
    allowHost: mode === "allowlist" ? parseValue(shape.allowHost, allowed_hosts, "allowed_hosts") : [],
    env: assignments(environment.env),
  };
}

/** Harbor fills `${NAME}` from the host. A task may not read this machine's variables, so only defaults count. */
export function assignments(env: Record<string, string>): string[] {
  return Object.entries(env).flatMap(([name, value]) => {
    const template = /^\$\{\w+(?::-(.*))?\}$/s.exec(value);
    const filled = template ? template[1] : value;
    return filled === undefined ? [] : `${name}=${filled}`;
  });
}
