// Joins the page to its app. Keys, pastes and the mouse go to it as a terminal would spell them.

import { Screen } from "./screen.js";

const KEYS = { Enter: "\r", Tab: "\t", Backspace: "\x7f", Escape: "\x1b[27u" };
const MOVES = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
const NUMBERED = { Delete: 3, PageUp: 5, PageDown: 6, F1: 11, F2: 12, F3: 13, F4: 14, F5: 15, F6: 17 };
// The browser keeps the others, such as those that paste, zoom and find.
const SHORTCUTS = "acdekqruxyz";

const byId = (id) => document.getElementById(id);
const screen = new Screen(byId("screen"), (text) => navigator.clipboard?.writeText(text));
let cell;

// The font is small enough for 80 columns and 24 rows.
function fit() {
  const pixels = Math.max(7, Math.min(16, Math.floor(Math.min(innerWidth / 50, innerHeight / 30))));
  const { style } = screen.element;
  const ruler = document.createElement("span");
  style.fontSize = `${pixels}px`;
  ruler.style.width = "100ch";
  screen.element.append(ruler);
  cell = { width: ruler.getBoundingClientRect().width / 100, height: Math.round(pixels * 1.2) };
  style.setProperty("--row", `${cell.height}px`);
  const size = { width: Math.floor(innerWidth / cell.width), height: Math.floor(innerHeight / cell.height) };
  ruler.remove();
  if (String(Object.values(size)) !== screen.element.dataset.size) screen.resize(size.width, size.height);
  screen.element.dataset.size = Object.values(size);
  return size;
}

const socket = new WebSocket(new URL(`terminal?${new URLSearchParams(fit())}`, location).href.replace(/^http/, "ws"));
const send = (...message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
const type = (keys) => send("stdin", keys);

function openPicture(url) {
  byId("picture").href = url;
  byId("blocked").hidden = Boolean(open(url));
}

socket.binaryType = "arraybuffer";
socket.onmessage = ({ data }) => {
  if (typeof data !== "string") {
    screen.write(data);
    byId("opening").hidden ||= Boolean(screen.element.textContent);
    return;
  }
  const [kind, text] = JSON.parse(data);
  if (kind === "open") openPicture(text);
  else byId("why").textContent = text;
};
socket.onclose = () => {
  byId("opening").hidden = byId("blocked").hidden = true;
  byId("ended").hidden = false;
};

function spell({ key, shiftKey, altKey, ctrlKey, metaKey }) {
  const modifiers = 1 + shiftKey + 2 * altKey + 4 * ctrlKey;
  if (key === "Tab" && shiftKey) return "\x1b[Z";
  if (key in MOVES) return modifiers > 1 ? `\x1b[1;${modifiers}${MOVES[key]}` : `\x1b[${MOVES[key]}`;
  if (key in NUMBERED) return `\x1b[${NUMBERED[key]}~`;
  const isShortcut = ctrlKey ? SHORTCUTS.includes(key) : metaKey && "acxz".includes(key);
  return KEYS[key] ?? (isShortcut && !altKey && String.fromCharCode(key.charCodeAt(0) - 96));
}

const keys = byId("keys");
keys.addEventListener("keydown", (press) => {
  const spelled = !press.isComposing && spell(press);
  if (spelled && type(spelled) !== false) press.preventDefault();
});
for (const happening of ["input", "compositionend"]) {
  keys.addEventListener(happening, ({ isComposing }) => {
    if (isComposing || !keys.value) return;
    type(keys.value);
    keys.value = "";
  });
}
keys.addEventListener("paste", (paste) => {
  paste.preventDefault();
  type(`\x1b[200~${paste.clipboardData.getData("text").replaceAll("\x1b", "")}\x1b[201~`);
});

let lastPointed;

// With Shift held, the mouse is the browser's, to select text with.
function point(event, button, ending = "M") {
  if (event.shiftKey) return;
  event.preventDefault();
  const [x, y] = [event.clientX / cell.width, event.clientY / cell.height].map((it) => Math.floor(it) + 1);
  const spelled = `\x1b[<${button};${x};${y}${ending}`;
  if (event.type !== "mousemove" || spelled !== lastPointed) type(spelled);
  if (event.type === "mousedown") keys.focus();
  lastPointed = spelled;
}

let unscrolled = 0;

screen.element.onmousedown = (event) => void (event.button === 0 && point(event, 0));
screen.element.onmouseup = (event) => void (event.button === 0 && point(event, 0, "m"));
screen.element.onmousemove = (event) => point(event, event.buttons & 1 ? 32 : 35);
screen.element.onwheel = (event) => {
  unscrolled += event.deltaY;
  if (Math.abs(unscrolled) < cell.height) return;
  point(event, unscrolled < 0 ? 64 : 65);
  unscrolled = 0;
};
byId("picture").onclick = () => {
  byId("blocked").hidden = true;
  keys.focus();
};
addEventListener("resize", () => send("resize", fit()));
keys.focus();
