// As much of a terminal as Textual draws with: cursor moves, 24-bit colours and a few styles.

const TOKEN = /\x1b\[([?<>=]?[\d;]*\$?)([@-~])|\x1b\]([^\x07\x1b]*)(?:\x07|\x1b\\)|([^\x1b]+)|\x1b[^[\]]/gy;
const WIDE = /[\p{Emoji_Presentation}\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}]/u;
const ZERO_WIDTH = /[\p{M}\p{Cf}]/u;
const STYLES = {
  1: { fontWeight: "bold" },
  2: { opacity: 0.7 },
  3: { fontStyle: "italic" },
  4: { textDecoration: "underline" },
  7: { reverse: true },
};
const BLANK = { text: " ", style: {} };

function restyled(style, codes) {
  while (codes.length) {
    const code = codes.shift();
    if (code === 38 || code === 48) {
      const [, ...channels] = codes.splice(0, 4);
      style = { ...style, [code === 38 ? "color" : "background"]: `rgb(${channels})` };
    } else style = code ? { ...style, ...STYLES[code] } : {};
  }
  return style;
}

function drawRun({ text, style: { reverse, ...style }, width }) {
  const span = Object.assign(document.createElement("span"), { textContent: text });
  const swapped = reverse && { color: style.background ?? "black", background: style.color ?? "white" };
  Object.assign(span.style, style, swapped, { width: `${width}ch` });
  return span;
}

function runsOf(cells) {
  const runs = [];
  for (const { text, style } of cells) {
    const last = runs.at(-1);
    const isPlain = text < "\x80";
    if (last && (!text || (isPlain && last.isPlain && style === last.style))) {
      last.text += text;
      last.width++;
    } else runs.push({ text, style, isPlain, width: 1 });
  }
  return runs;
}

export class Screen {
  #decoder = new TextDecoder();
  #unfinished = "";
  #rows = [];
  #changed = new Set();
  #x = 0;
  #y = 0;
  #style = {};

  constructor(element, onCopy) {
    Object.assign(this, { element, onCopy });
  }

  // The app draws everything again after a change of size.
  resize(width, height) {
    this.#rows = Array.from({ length: height }, () => Array(width).fill(BLANK));
    this.element.replaceChildren(...this.#rows.map(() => document.createElement("div")));
  }

  write(bytes) {
    const data = this.#unfinished + this.#decoder.decode(bytes, { stream: true });
    let read = 0;
    for (const [token, parameters, command, order, text] of data.matchAll(TOKEN)) {
      read += token.length;
      const numbers = parameters?.split(";").map(Number);
      if (text) this.#print(text);
      else if (command === "H") [this.#y, this.#x] = [(numbers[0] || 1) - 1, (numbers[1] || 1) - 1];
      else if (command === "m") this.#style = restyled(this.#style, numbers);
      else if (order?.startsWith("52;c;")) {
        this.onCopy(new TextDecoder().decode(Uint8Array.from(atob(order.slice(5)), (it) => it.charCodeAt(0))));
      }
    }
    this.#unfinished = data.slice(read);
    for (const y of this.#changed) this.element.children[y].replaceChildren(...runsOf(this.#rows[y]).map(drawRun));
    this.#changed.clear();
  }

  #print(text) {
    for (const character of text) {
      const row = this.#rows[this.#y] ?? [];
      if (character === "\n") [this.#x, this.#y] = [0, this.#y + 1];
      else if (character < " " || this.#x >= row.length) continue;
      else {
        this.#changed.add(this.#y);
        if (ZERO_WIDTH.test(character) && this.#x) {
          row[this.#x - 1] = { ...row[this.#x - 1], text: row[this.#x - 1].text + character };
          continue;
        }
        row[this.#x++] = { text: character, style: this.#style };
        if (WIDE.test(character) && this.#x < row.length) row[this.#x++] = { text: "", style: this.#style };
      }
    }
  }
}
