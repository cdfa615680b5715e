import * as z from "zod";
import type { ReplyBlock } from "../agent/conversation.js";
import type { ModelRequest, ReplyOptions, Usage } from "../agent/model.js";
import type { Settings } from "../config/settings.js";

export interface ModelOptions extends Pick<Settings, "provider" | "model" | "effort"> {
  /** Called before each wait for a server that is rate-limiting or overloaded. */
  onBackoff?: (delayMs: number) => void;
}

export interface ModelSettings extends ModelOptions {
  model: string;
  /** The start of the names of this provider's variables. */
  prefix: string;
  /** The server as messages name it. */
  server: string;
  customServer: boolean;
  idleMs: number;
}

/** One try at a reply. It is filled in as the stream arrives, so that a try that breaks is still billed. */
export interface Draft {
  /** A call's `input` is still JSON text. */
  content: ReplyBlock[];
  usage: Usage;
  headers?: Headers;
  /** Set once the reply is whole. */
  stop_reason?: string;
  stop_details?: string;
  context_tokens?: number;
}

/** All that differs between providers. */
export interface Adapter {
  lookUp(signal: AbortSignal): Promise<{ window?: number }>;
  send(request: ModelRequest, draft: Draft, options: ReplyOptions): Promise<void>;
  /** Learns from the message of a rejection, and says whether the same request may now succeed. */
  adapt(message: string, request: ModelRequest): boolean;
}

/** Starts the signature of unsigned reasoning, and is followed by the field that it goes back in. */
export const REASONING_FIELD = "field:";

// Compatible servers leave out, or send null for, whatever they do not have.
export const lenientCount = z.number().nonnegative().optional().catch(undefined);
export const lenientText = z
  .string()
  .nullish()
  .transform((text) => text ?? "");
