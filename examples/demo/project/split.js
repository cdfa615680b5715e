/** Splits a bill, in cents, between people. Shares differ by one cent at most. */
export function split(cents, people) {
  if (!Number.isInteger(people) || people < 1) throw new RangeError("At least one person must pay.");
  const share = Math.round(cents / people);
  return Array.from({ length: people }, () => share);
}
