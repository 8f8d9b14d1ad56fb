// Shows the end of a program's output, as text. However much comes, the work for the tab is bounded.

const MOST_CHARACTERS = 50_000;
const MOST_PIECES = 500;
const REDRAW_MS = 50;

export class Screen {
  #element;
  #droppedNote;
  #pieces = [];
  #length = 0;
  #hasDropped = false;
  #timer = null;

  constructor(element, droppedNote) {
    this.#element = element;
    this.#droppedNote = droppedNote;
  }

  clear() {
    [this.#pieces, this.#length, this.#hasDropped] = [[], 0, false];
    this.draw();
  }

  /** `kind` is the text's class: stdout, stderr or typed. */
  add(kind, text) {
    if (!text) return;
    const last = this.#pieces.at(-1);
    if (last?.kind === kind) last.text += text;
    else this.#pieces.push({ kind, text });
    this.#length += text.length;
    if (this.#length > 2 * MOST_CHARACTERS || this.#pieces.length > 2 * MOST_PIECES) this.#trim();
    this.#timer ??= setTimeout(() => this.draw(), REDRAW_MS);
  }

  draw() {
    clearTimeout(this.#timer);
    this.#timer = null;
    this.#trim();
    const box = this.#element;
    const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    box.replaceChildren(...this.#pieces.map(({ kind, text }) =>
      Object.assign(document.createElement("span"), { className: kind, textContent: text })));
    if (isAtEnd) box.scrollTop = box.scrollHeight;
    this.#droppedNote.hidden = !this.#hasDropped;
  }

  #trim() {
    while (this.#length > MOST_CHARACTERS || this.#pieces.length > MOST_PIECES) {
      const first = this.#pieces[0];
      const excess = this.#pieces.length > MOST_PIECES ? Infinity : this.#length - MOST_CHARACTERS;
      // The cut may fall between the halves of a surrogate pair.
      const kept = first.text.slice(excess).replace(/^[\uDC00-\uDFFF]/, "");
      this.#length -= first.text.length - kept.length;
      if (kept) first.text = kept;
      else this.#pieces.shift();
      this.#hasDropped = true;
    }
  }
}
