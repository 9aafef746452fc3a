// Creates and updates DOM elements; no other module does. Text goes only into text nodes and
// attribute values, so nothing that a job controls is parsed as markup.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

const SVG_TAGS = new Set(["svg", "path", "rect", "line"]);
const HANDLERS = ["onclick", "onkeydown", "onpointermove", "onpointerleave", "onblur"];
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

/** Escapes control characters and direction overrides as \xNN, like the command does.
 * @param {unknown} text */
function printable(text) {
  return String(text).replace(UNPRINTABLE, (character) =>
    Array.from(new TextEncoder().encode(character),
      (byte) => "\\x" + byte.toString(16).padStart(2, "0")).join(""));
}

/** h("a.tile.ok", {href}, "text"). `data-key` names an element among its siblings, for `patch`.
 * @param {string} selector
 * @param {Record<string, unknown>} attributes
 * @param {...Child} children */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, printable(value));
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child != null && child !== false) element.append(printable(child));
  }
  return element;
}

/** Attributes that hold the user's state (expanded details, keyboard position) survive a redraw. */
const isUserState = (/** @type {string} */ name) => name === "open" || name === "tabindex";
const keyOf = (/** @type {Node} */ node) => node.dataset?.key;

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (!isUserState(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.tabIndex < 0 && fresh.hasAttribute("tabindex")) old.tabIndex = fresh.tabIndex;
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, fresh);
}

/** Updates the children of `old` in place to match `fresh`, preserving focus, selection and
 * scroll position.
 * @param {Element} old @param {Element} fresh */
export function patch(old, fresh) {
  const kind = (/** @type {Node} */ node) => `${node.nodeName} ${keyOf(node) ?? ""}`;
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    if (!spare.has(kind(node))) spare.set(kind(node), []);
    spare.get(kind(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const match = spare.get(kind(node))?.pop();
    if (match) update(match, node);
    return match ?? node;
  });
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}
