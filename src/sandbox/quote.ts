/** One word for `sh`, whatever it holds. */
export function quote(text: string): string {
  if (text.includes("\0")) throw new Error("A command or path cannot hold a NUL character.");
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** The argv that runs a script with `$1`, `$2`… set to `args`, so that they stay text. */
export function sh(script: string, ...args: string[]): string[] {
  return ["sh", "-c", script, "sh", ...args];
}

/** A script that runs one line from stdin, which is how to keep a secret out of arguments. It reads no further. */
export const RUN_LINE = `_sa_nl='\n'; IFS= read -r _sa_line && eval "$_sa_line"`;

/** One word of a line for `RUN_LINE`. */
export function quoteInLine(text: string): string {
  return quote(text).replaceAll("\n", () => `'"$_sa_nl"'`);
}
