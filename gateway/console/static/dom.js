// Makes and updates elements. Text enters the document only through `append`, which parses nothing.

const EVENTS = ["click", "submit", "change", "input", "keydown", "toggle"];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[`on${name}`] = value;
    else if (value !== false && value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

// `selector` is a tag and its classes. Attributes are optional, and a function is a listener.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, children[0]?.constructor === Object ? children.shift() : {}, children);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes `old` to look like `fresh`, so that focus, selection and what is being typed all stay.
// An element with an id is only ever matched with its own, and so never becomes another's row.
export function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) return void (old.data !== fresh.data && (old.data = fresh.data));
  if (old.hasAttribute("data-keep")) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of EVENTS) old[`on${name}`] = fresh[`on${name}`];
  const unused = Map.groupBy(old.childNodes, (node) => `${node.nodeName} ${node.id}`);
  const children = [...fresh.childNodes].map((node) => {
    const same = unused.get(`${node.nodeName} ${node.id}`)?.shift();
    if (same) update(same, node);
    return same ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  children.forEach((node, index) => old.childNodes[index] === node || old.insertBefore(node, old.childNodes[index] ?? null));
}
