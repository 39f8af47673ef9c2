// Elements and small widgets. Every string becomes a text node or an attribute's value, and never markup.

const $ = (selector, root = document) => root.querySelector(selector);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** h("td.number", {title: "..."}, "text", element). Attributes and children that are false or null are left out. */
function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(rest));
  return element;
}

function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

const unique = (values) => [...new Set(values)];
const upTo = (count) => [...Array(count).keys()];
const sum = (values) => values.reduce((total, value) => total + value, 0);

function groupBy(values, key) {
  const groups = new Map();
  for (const value of values) {
    const name = key(value);
    if (groups.has(name)) groups.get(name).push(value);
    else groups.set(name, [value]);
  }
  return groups;
}

const WHOLE = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", {notation: "compact"});
const STAGES = new Map([
  ["forward", "forward"],
  ["gradient", "gradient"],
  ["jvp", "jvp"],
  ["second_order", "second order"],
]);

const counted = (count, noun) => `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
const stageName = (stage) => STAGES.get(stage) ?? stage;

/** Two digits of a size, such as 0.42, 1,600 or 1.5e7. */
function rough(value) {
  const size = Number(value);
  if (!Number.isFinite(size)) return "∞";
  if (size >= 1e5) return size.toExponential(1).replace("+", "");
  return size && size < 0.01 ? "<0.01" : WHOLE.format(Number(size.toPrecision(2)));
}

/** A long dotted or joined name that may wrap at its joints. */
const breakable = (name) => name.split(/(?<=[.>_])/).map((part, index) => [index > 0 && h("wbr"), part]);

function copyButton(label, text, name = label) {
  const button = h("button.copy", {type: "button", "aria-label": name, click: copy}, label);
  async function copy() {
    const done = await toClipboard(text(), button);
    button.textContent = $("#said").textContent = done ? "Copied" : "Could not copy";
    setTimeout(() => (button.textContent = label), 1500);
  }
  return button;
}

async function toClipboard(text, button) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A CI server on plain HTTP has no clipboard API. The field must be inside the open dialog to take the focus.
    const field = h("textarea.unseen", text);
    button.after(field);
    field.select();
    const done = document.execCommand("copy");
    field.remove();
    button.focus();
    return done;
  }
}

function codeBlock(title, text) {
  const button = copyButton("Copy", () => text, `Copy: ${title}`);
  return h(
    "div.code",
    h("div.heading", h("h3", title), button),
    h("pre", {tabindex: 0, class: text.includes("\n") && "lines"}, text),
  );
}
