import * as z from "zod";
import { messageOf, PromptTooLong, RunError } from "../agent/errors.js";
import type { ModelSettings } from "./adapter.js";

/** Why a try failed, in the same terms for every provider. */
export interface Failure {
  /** Absent when the connection failed. An error event takes the status that its type stands for. */
  status?: number;
  message: string;
  /** The server's type and code for the error. */
  codes: string;
  headers?: Headers;
}

const MAX_MESSAGE_CHARS = 500;
const SPEND_CAP = /spend_limit|insufficient_quota|billing_error/;
const TOO_LONG =
  /(prompt|input) is too long|context_length_exceeded|exceed_context_size|maximum (context|model) length|exceeds? (the )?(available |model's )?context/i;
const WINDOW =
  /> (\d+) maximum|(?:context length is|model length of|context size \(|limit of|\+ \d+ >) ?(\d+)/i;
const EVENT_STATUSES = new Map([
  ["invalid_request_error", 400],
  ["exceed_context_size_error", 400],
  ["authentication_error", 401],
  ["billing_error", 402],
  ["permission_error", 403],
  ["not_found_error", 404],
  ["request_too_large", 413],
  ["rate_limit_error", 429],
  ["overloaded_error", 529],
]);

const text = z.string().optional().catch(undefined);

/** The fields of either SDK's APIError. */
const apiErrorSchema = z.object({
  status: z.number().optional(),
  headers: z.instanceof(Headers),
  type: text,
  code: text,
  errorCode: text,
  apiMessage: text,
  error: z.object({ message: text }).optional().catch(undefined),
});

export function failureOf(error: unknown): Failure {
  const { data } = apiErrorSchema.safeParse(error);
  if (!data) return { message: tidy(messageOf(rootCause(error))), codes: "" };
  const { status, headers, type = "", code, errorCode } = data;
  return {
    status: status ?? EVENT_STATUSES.get(type) ?? 500,
    message: tidy(data.apiMessage ?? data.error?.message ?? messageOf(error)),
    codes: [type, code, errorCode].join(" "),
    headers,
  };
}

/** The SDKs and fetch wrap the error that says what happened. */
export function rootCause(error: unknown): unknown {
  if (error instanceof AggregateError && error.errors.length > 0) return rootCause(error.errors[0]);
  return error instanceof Error && error.cause instanceof Error ? rootCause(error.cause) : error;
}

export function isTransient(failure: Failure): boolean {
  const { status } = failure;
  if (isSpendCap(failure) || isTooLong(failure)) return false;
  return status === undefined || status >= 500 || [408, 409, 429].includes(status);
}

export function summarise({ status, message }: Failure): string {
  return status ? `${status}: ${message}` : message;
}

/** The size of the window, if the message about a long prompt names it. */
export function windowIn(message: string): number | undefined {
  const match = WINDOW.exec(message);
  return Number(match?.[1] ?? match?.[2]) || undefined;
}

/** The error with which to give up. */
export function explain(failure: Failure, settings: ModelSettings, tries: number): RunError {
  if (isTooLong(failure)) {
    return new PromptTooLong(
      `The conversation is too long for ${settings.model} (${summarise(failure)}).`,
      windowIn(failure.message),
    );
  }
  const [what, advice] = diagnose(failure, settings);
  const after = tries > 1 ? ` after ${tries} tries` : "";
  return new RunError("error", `${what}${after} (${summarise(failure)}). ${advice}`);
}

function diagnose(
  failure: Failure,
  { server, model, prefix }: ModelSettings,
): [what: string, advice: string] {
  const { status } = failure;
  if (status === undefined)
    return [`No whole reply came from ${server}`, `Check the network, any proxy and ${prefix}_BASE_URL.`];
  if (isSpendCap(failure))
    return [
      `The account at ${server} has reached its spending limit`,
      "Raise the limit or add credit, then resume.",
    ];
  if (status === 401) return [`The key was refused by ${server}`, `Check ${prefix}_API_KEY.`];
  if (status === 403)
    return [
      `Access to ${model} was refused by ${server}`,
      "Check what the key may use, or choose another --model.",
    ];
  if (status === 404) return [`${model} was not found at ${server}`, `Check --model and ${prefix}_BASE_URL.`];
  if (status === 429) return [`Rate-limited by ${server}`, "Resume later, or run fewer tasks at once."];
  if (isTransient(failure))
    return [`The request failed at ${server}`, "Resume when the service has recovered."];
  return [
    `The request was rejected by ${server}`,
    `If ${model} cannot take it, choose another --model or --effort.`,
  ];
}

function isSpendCap({ status, codes, message }: Failure): boolean {
  return status === 402 || SPEND_CAP.test(`${codes} ${message}`);
}

function isTooLong({ status, codes, message }: Failure): boolean {
  return status === 413 || TOO_LONG.test(`${codes} ${message}`);
}

function tidy(message: string): string {
  return message
    .slice(0, MAX_MESSAGE_CHARS)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .replace(/\.$/, "");
}
