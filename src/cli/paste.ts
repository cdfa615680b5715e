const START = "\x1b[200~";
const END = "\x1b[201~";

/** Stands for a line break while a message is being edited, since the line editor would take one as Enter. */
export const BREAK = "␤";

/** Turns what a terminal sends into keys for the line editor, so that a paste stays one message. */
export class PasteDecoder {
  #pasting = false;
  #held = "";

  push(chunk: string): string {
    let text = this.#held + chunk;
    // A terminal that does not mark pastes still sends their lines at once, which no typist does.
    const unmarked = !this.#pasting && !text.includes(START) && /[\r\n][^\r\n]/.test(text);
    if (unmarked) text = text.replace(/(\r\n?|\n)(?=[\r\n]*[^\r\n])/g, BREAK);
    const endsInPaste =
      text.includes(START) || text.includes(END)
        ? text.lastIndexOf(START) > text.lastIndexOf(END)
        : this.#pasting;
    // The rest of a marker, or of a pasted CRLF, may be in the next chunk.
    const partial = /\x1b(\[(2(0[01]?)?)?)?$/.exec(text) ?? (endsInPaste ? /\r$/.exec(text) : null);
    this.#held = partial?.[0] ?? "";
    let keys = "";
    for (const part of text.slice(0, partial?.index).split(/(\x1b\[20[01]~)/)) {
      if (part === START || part === END) this.#pasting = part === START;
      else keys += this.#pasting ? pasted(part) : part;
    }
    return keys;
  }
}

/** Pasted text is never a key, whatever control characters it holds. */
function pasted(text: string): string {
  return text.replace(/\r\n?|\n/g, BREAK).replace(/[\x00-\x08\x0a-\x1f\x7f]/g, "");
}
