import type { Usage } from "../agent/model.js";

/** USD per million tokens, for models that genai-prices lacks. Writes are to the five-minute cache. */
const RATES = new Map([
  ["claude-opus-5-6", { input: 4, output: 20, write: 5, read: 0.2 }],
  // Sonnet's cache rates are unconfirmed: they take Opus's ratios.
  ["claude-sonnet-5-6", { input: 2, output: 10, write: 2.5, read: 0.1 }],
]);

/** A name such as deepseek-r1:7b is a local copy, to which its maker's price does not apply. */
const LOCAL_TAG = /:(latest|[\d.]+b)/i;

/** In USD. Null when the price is unknown or the server reported no usage. */
export async function priceOf(model: string, usage: Usage): Promise<number | null> {
  const {
    input_tokens: input,
    output_tokens: output,
    cache_read_tokens: read,
    cache_write_tokens: write,
  } = usage;
  const rate = RATES.get(model.replace(/-\d{8}$/, ""));
  if (rate)
    return (input * rate.input + output * rate.output + write * rate.write + read * rate.read) / 1e6 || null;
  if (LOCAL_TAG.test(model)) return null;
  const { calcPrice } = await import("@pydantic/genai-prices");
  try {
    // It counts cached tokens inside input.
    return calcPrice({ ...usage, input_tokens: input + read + write }, model)?.total_price || null;
  } catch {
    // Counts that it cannot price must not lose the reply.
    return null;
  }
}
