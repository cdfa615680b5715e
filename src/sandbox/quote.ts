/** One word for `sh`, whatever it holds. */
export function quote(text: string): string {
  if (text.includes("\0")) throw new Error("A command or path cannot hold a NUL character.");
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** The argv that runs a script with `$1`, `$2`… set to `args`, so that they stay text. */
export function sh(script: string, ...args: string[]): string[] {
  return ["sh", "-c", script, "sh", ...args];
}
