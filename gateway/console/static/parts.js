// What pages are made of.

import { link } from "./api.js";
import { el } from "./dom.js";
import { word } from "./format.js";

export const tag = (name, label = word(name)) => el("span.tag", { "data-tone": name }, label);
export const empty = (words) => el("p.empty", words);
export const card = (title, ...body) => el("section.card", { tabindex: -1 }, el("h2", title), ...body);
export const text = (selector, ...body) => body.some(Boolean) && el(selector, { dir: "auto" }, ...body);

// Each part is isolated, so that a name written from right to left cannot reorder its neighbours.
export const facts = (...parts) =>
  el("span.facts", parts.filter(Boolean).map((part, index) => [index > 0 && " · ", el("bdi", part)]));

export const select = (name, label, options, chosen) =>
  el("label", label, el("select", { id: name, name },
    options.map(([value, shown]) => el("option", { value, selected: value === chosen && "" }, shown ?? value))));

// Links that each set one parameter of the page.
export const tabs = (label, page, params, name, options) =>
  el("nav", { "aria-label": label }, Object.entries(options).map(([value, shown]) =>
    el("a", { id: `${name}-${value}`, href: link(page, { ...params, [name]: value }), "aria-current": params[name] === value }, shown)));

export const pager = (...links) => links.some(Boolean) && el("nav.pager", { "aria-label": "More" }, links);
