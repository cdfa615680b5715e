// The client signs each request. Its generated calls are not used, since they have no deadline and no retry.
import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, RunError } from "../agent/errors.js";
import { debug } from "../log.js";
import { deadline } from "../sandbox/deadline.js";
import type { Cluster } from "./config.js";
import { backOff, PATIENCE, type Patience } from "./patience.js";

export const REQUEST_MS = 60_000;
/** With the pauses, about 45 s. */
const MAX_TRIES = 8;
const MAX_RETRY_AFTER_S = 30;
const MAX_BODY = 64 * 2 ** 20;

/** The API server's no. */
export class Refusal extends RunError {
  constructor(
    readonly code: number,
    said: string,
    readonly retryAfterSeconds = 0,
  ) {
    super("error", explain(code, said));
  }

  static async of(response: IncomingMessage): Promise<Refusal> {
    const body = await bodyOf(response);
    let said = body;
    try {
      said = String(JSON.parse(body).message ?? body);
    } catch {
      // A proxy's answer, or the throttle's, is plain text.
    }
    const after = Number(response.headers["retry-after"]) || 0;
    return new Refusal(response.statusCode ?? 0, said.trim().slice(0, 1000), after);
  }
}

function explain(code: number, said: string): string {
  if (code === 401) return "The cluster does not accept the kubeconfig's credentials. Log in to it again.";
  if (code === 429) return "The API server kept throttling requests. Lower --concurrency.";
  if (code === 403 && / cannot \w+ resource /.test(said)) {
    return `The cluster refused: ${said}. Check --namespace, and bind the Role of deploy/role.yaml to this user.`;
  }
  return `The cluster ${code >= 500 ? "failed" : "refused"} (${code}): ${said}`;
}

export function isRefusal(error: unknown, code: number): error is Refusal {
  return error instanceof Refusal && error.code === code;
}

function isTransient(error: unknown): boolean {
  if (error instanceof Refusal) return error.code === 429 || error.code >= 500;
  return !(error instanceof RunError);
}

interface Call {
  signal?: AbortSignal;
  body?: object;
  maxTries?: number;
}

export class Api {
  readonly pods: string;

  constructor(
    readonly cluster: Cluster,
    readonly patience: Patience = PATIENCE,
  ) {
    this.pods = `/api/v1/namespaces/${cluster.namespace}/pods`;
  }

  /** Tries again while the server throttles, fails or cannot be reached. */
  call<Answer>(method: string, path: string, { signal, body, maxTries }: Call = {}): Promise<Answer> {
    // A change is seen through: one that is abandoned may land after the deletion that should undo it.
    const each = { signal: method === "GET" ? signal : undefined, body };
    const once = async (): Promise<Answer> =>
      JSON.parse(await bodyOf(await this.send(method, path, REQUEST_MS, each)));
    return this.persist(once, { signal, maxTries });
  }

  /** Each state of the objects at `path`, until the server ends the watch. */
  async *watch<Item>(path: string, seconds: number, signal: AbortSignal): AsyncGenerator<Item> {
    const query = `${path}&watch=true&timeoutSeconds=${seconds}`;
    const response = await this.send("GET", query, seconds * 1000 + REQUEST_MS, { signal });
    let rest = "";
    for await (const text of response.setEncoding("utf8")) {
      const lines = `${rest}${text}`.split("\n");
      rest = lines.pop() ?? "";
      if (rest.length > MAX_BODY) throw new Error("an event is over 64 MiB");
      for (const { type, object } of lines.map((line) => JSON.parse(line))) {
        if (type === "ERROR") return;
        yield object;
        if (type === "DELETED") return;
      }
    }
  }

  async persist<Result>(
    work: () => Promise<Result>,
    { signal, maxTries = MAX_TRIES }: Call,
    mayPass = isTransient,
  ): Promise<Result> {
    for (let tries = 1; ; tries++) {
      try {
        return await work();
      } catch (error) {
        signal?.throwIfAborted();
        if (tries >= maxTries || !mayPass(error))
          throw error instanceof RunError ? error : this.silent(error);
        debug("the cluster is asked again", { reason: messageOf(error) });
        const asked = error instanceof Refusal ? Math.min(error.retryAfterSeconds, MAX_RETRY_AFTER_S) : 0;
        await pause(Math.max(asked * 1000, backOff(this.patience, tries)), signal);
      }
    }
  }

  /** With credentials that are fresh, which may take a run of the kubeconfig's plug-in. */
  async options(signal: AbortSignal): Promise<RequestOptions> {
    const options: RequestOptions = { headers: { "user-agent": "sandbox-agent" } };
    const signed = this.cluster.config.applyToHTTPSOptions(options).catch((error: unknown) => {
      throw new RunError("error", `The kubeconfig's credentials cannot be used: ${messageOf(error).trim()}`);
    });
    await new Promise((resolve, reject) => {
      const stop = (): void => reject(signal.reason);
      signal.addEventListener("abort", stop);
      signed.then(resolve, reject).finally(() => signal.removeEventListener("abort", stop));
      signal.throwIfAborted();
    });
    return options;
  }

  private async send(method: string, path: string, ms: number, call: Call): Promise<IncomingMessage> {
    const { signal, release } = deadline(ms, call.signal);
    try {
      const options = await this.options(signal);
      const url = `${this.cluster.server}${path}`;
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        const request = (url.startsWith("https:") ? https : http).request(url, {
          ...options,
          method,
          signal,
        });
        request.on("response", resolve).on("close", release);
        request.on("error", (error) => reject(signal.reason ?? error));
        request.setHeader("content-type", "application/json").end(call.body && JSON.stringify(call.body));
      });
      if ((response.statusCode ?? 0) >= 300) throw await Refusal.of(response);
      return response;
    } catch (error) {
      release();
      throw error;
    }
  }

  private silent(cause: unknown): RunError {
    const text = `The API server at ${this.cluster.server} cannot be reached: ${messageOf(cause)}.`;
    return new RunError("error", `${text} Check the kubeconfig and your connection.`, { cause });
  }
}

/** Rejects with the signal's own reason. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

async function bodyOf(response: IncomingMessage): Promise<string> {
  let body = "";
  for await (const text of response.setEncoding("utf8")) {
    body += text;
    if (body.length > MAX_BODY) throw new RunError("error", "The cluster's answer is over 64 MiB.");
  }
  return body;
}
