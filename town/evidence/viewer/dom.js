// Building the page. Text from a bundle only ever becomes a text node or an attribute's value.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("run").textContent);

// `tag.class.class`, then properties, then children.
function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  const { style, ...rest } = properties;
  node.className = classes.join(" ");
  Object.assign(node.style, style);
  Object.assign(node, rest);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const seconds = (span) => `${Number(span.toFixed(3))} s`;
const words = (kind) => kind.replaceAll("_", " ");

byId("theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};

// One tab stop for a whole list, with arrow keys inside it.
function roveWithArrows(container, selector, [back, forward]) {
  const items = () => [...container.querySelectorAll(selector)];
  container.addEventListener("focusin", ({ target }) => {
    if (target.matches(selector)) for (const item of items()) item.tabIndex = item === target ? 0 : -1;
  });
  container.addEventListener("keydown", (press) => {
    const all = items();
    const at = all.indexOf(press.target);
    const next = all[{ [back]: at - 1, [forward]: at + 1, Home: 0, End: all.length - 1 }[press.key]];
    if (at < 0 || !next) return;
    press.preventDefault();
    next.focus();
  });
}
