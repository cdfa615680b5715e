import {
  type CallToolResult,
  Client,
  type jsonSchemaValidator,
  type RequestOptions,
  type Tool,
} from "@modelcontextprotocol/client";
import { messageOf } from "../agent/errors.js";
import { VERSION } from "../package.js";
import type { SandboxTransport } from "./transport.js";

const MAX_RESTARTS = 3;
const MAX_PAGES = 100;
const MAX_LIST_MIB = 8;
const PING_MS = 3000;

/** The SDK would compile a server's schemas and run their regular expressions, here on the host. */
const NO_VALIDATION: jsonSchemaValidator = {
  getValidator: () => (data) => ({ valid: true, data: data as never, errorMessage: undefined }),
};

interface Live {
  client: Client;
  transport: SandboxTransport;
}

/** One server, started again for the next call if it has ended. Each error's message follows the server's name. */
export class Connection {
  private live: Live | undefined;
  private restarts = 0;

  constructor(
    private readonly newTransport: () => SandboxTransport,
    private readonly startSeconds: number,
  ) {}

  /** Starts the server and lists its tools. */
  async start(signal: AbortSignal): Promise<Tool[]> {
    const transport = this.newTransport();
    const client = new Client(
      { name: "sandbox-agent", version: VERSION },
      { jsonSchemaValidator: NO_VALIDATION, logger: {} },
    );
    this.live = { client, transport };
    const seconds = this.startSeconds;
    try {
      return await within(this.live, seconds, signal, async (options) => {
        // The client would close it gently, and lose the reason.
        options.signal.addEventListener("abort", () => void transport.stop(silentFor(seconds)));
        await client.connect(transport, options);
        return client.getServerCapabilities()?.tools ? listTools(client, options) : [];
      });
    } catch (error) {
      await transport.stop("did not start");
      throw error;
    }
  }

  async call(
    name: string,
    input: Record<string, unknown>,
    seconds: number,
    signal: AbortSignal,
  ): Promise<CallToolResult> {
    if (this.live?.transport.closed) {
      if (this.restarts++ >= MAX_RESTARTS) throw new Error("has failed too often, and is switched off.");
      await this.start(signal);
    }
    const { live } = this;
    if (!live) throw new Error("is not running.");
    return within(live, seconds, signal, async (options) => {
      try {
        return await live.client.request(
          { method: "tools/call", params: { name, arguments: input } },
          options,
        );
      } catch (error) {
        // A slow call is only cancelled, since the server may hold state. One that is stuck is ended.
        if (options.signal.aborted && !signal.aborted) {
          await live.client.ping({ timeout: PING_MS }).catch(() => live.transport.stop(silentFor(seconds)));
        }
        throw error;
      }
    });
  }

  async close(): Promise<void> {
    await this.live?.transport.close();
  }
}

async function listTools(client: Client, options: RequestOptions): Promise<Tool[]> {
  let tools: Tool[] = [];
  let cursor: string | undefined;
  for (let pages = 0, size = 0; pages === 0 || cursor; pages++) {
    if (pages === MAX_PAGES) throw new Error(`its tools fill over ${MAX_PAGES} pages`);
    const page = await client.request({ method: "tools/list", params: cursor ? { cursor } : {} }, options);
    size += JSON.stringify(page).length;
    if (size > MAX_LIST_MIB * 2 ** 20) throw new Error(`its list of tools is over ${MAX_LIST_MIB} MiB`);
    tools = tools.concat(page.tools);
    cursor = page.nextCursor;
  }
  return tools;
}

function silentFor(seconds: number): string {
  return `did not answer in ${seconds} s, and was stopped`;
}

/** Gives `work` a deadline that lapses when it ends, and turns its failure into the likeliest cause. */
async function within<Result>(
  { transport }: Live,
  seconds: number,
  signal: AbortSignal,
  work: (options: RequestOptions & { signal: AbortSignal }) => Promise<Result>,
): Promise<Result> {
  signal.throwIfAborted();
  const over = new AbortController();
  const abort = (): void => over.abort();
  const timer = setTimeout(abort, seconds * 1000);
  signal.addEventListener("abort", abort);
  try {
    // The SDK's own limit, which is a minute by default, must not come first.
    return await work({ signal: over.signal, timeout: seconds * 1000 + PING_MS });
  } catch (error) {
    signal.throwIfAborted();
    const refusal = over.signal.aborted
      ? `did not answer in ${seconds} s`
      : `gave an error: ${messageOf(error).replace(/\.$/, "")}`;
    const said = transport.failure && transport.stderr();
    throw new Error(`${transport.failure ?? refusal}${said ? `. It printed:\n${said}` : "."}`, {
      cause: error,
    });
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}
