// What pages are made of. Text enters the document only through `append`, which parses nothing.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

// `selector` is a tag and its classes. Attributes are optional, and a function is a listener.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, children[0]?.constructor === Object ? children.shift() : {}, children);
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const number = Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const duration = (s) => (s >= 1 ? `${+s.toFixed(1)} s` : s < 0.001 ? "<1 ms" : `${Math.round(s * 1000)} ms`);
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const time = (at, format = { month: "short", day: "numeric", ...CLOCK }) =>
  new Date(at * 1000).toLocaleString([], format);

export const tag = (word, label = word.replace("_", " ")) => el("span.tag", { "data-tone": word }, label);
export const facts = (...parts) => el("span.facts", parts.filter(Boolean).join(" · "));
export const empty = (text) => el("p.empty", text);
export const card = (title, ...body) => el("section.card", el("h2", title), ...body);
const text = (selector, ...body) => body.some(Boolean) && el(selector, { dir: "auto" }, ...body);

// Each series is a key of the bars. They pile up, unless `overlaid` puts each before the next.
export function chart(bars, { title, summary, series, format = number, overlaid, nothing, ticks }) {
  const top = (bar, index) =>
    series.slice(overlaid ? index : 0, index + 1).reduce((sum, key) => sum + (bar[key] ?? 0), 0);
  const highest = Math.max(0, ...bars.map((bar) => top(bar, series.length - 1)));
  if (!highest) return card(title, empty(nothing));
  const scale = 10 ** Math.floor(Math.log10(highest));
  const ceiling = scale * [2, 4, 6, 8, 10].find((round) => round * scale >= highest);
  const [x, y] = [(slot) => `${(100 * slot) / bars.length}%`, (value) => `${100 - (100 * value) / ceiling}%`];
  const levels = [0, ceiling / 2, ceiling].map((value) => [
    svg("line", { x2: "100%", y1: y(value), y2: y(value) }),
    svg("text", { x: -8, y: y(value), dy: 4, "text-anchor": "end" }, value ? format(value) : "0"),
  ]);
  const columns = bars.map((bar, slot) => [
    svg("g", {},
      svg("title", {}, [time(bar.at), ...series.map((key) => `${key}: ${format(bar[key] ?? 0)}`)].join("\n")),
      series.map((key, index) => svg("rect", {
        x: x(slot + 0.15), width: x(0.7), y: y(top(bar, index)), height: y(ceiling - top(bar, index)),
        "data-tone": key,
      })).reverse()),
    (bars.length - slot) % 6 === 3 &&
      svg("text", { x: x(slot + 0.5), y: "100%", dy: 18, "text-anchor": "middle" }, time(bar.at, ticks)),
  ]);
  return card(
    [title, facts(summary)],
    svg("svg", { role: "img", "aria-label": `${title} over time: ${summary}` }, levels, columns),
    el("p.legend", series.map((key) => el("span", { "data-tone": key }, key))),
  );
}

export function decision(it) {
  const runs = it.diff.map((run) => run.kept ?? [text("del", run.removed), text("ins", run.added)]);
  return el("li.decision", { "data-tone": it.verdict },
    el("h3", it.hook, tag(it.verdict), facts(it.stage, it.surface, duration(it.seconds), !it.applied && "not applied")),
    text("p.detail", it.detail),
    runs.length && text("div.text", ...runs));
}

export function message(it) {
  const images = it.images && `${plural(it.images, "image")}, not shown`;
  if (it.role === "tool") {
    return el("li.tool", { "data-tone": "tool" },
      el("h3", it.name, tag(it.outcome), facts("tool", it.seconds && duration(it.seconds), images)),
      text("div.text.code", it.arguments),
      el("details", el("summary", "Result"), text("div.text.code", it.text)));
  }
  return el("li.said", { "data-tone": it.role },
    el("h3", it.role === "user" ? "User" : "Model", facts(it.calls.length && plural(it.calls.length, "tool call"), images)),
    text("div.text", it.text));
}

// Entities count UTF-16 units, as JavaScript does. A link is styled, and leads nowhere.
export function chunk({ text: whole, entities }) {
  const edges = entities.flatMap((it) => [it.offset, it.offset + it.length]);
  const cuts = [...new Set([0, ...edges])].sort((a, b) => a - b);
  return text("div.text.chunk", cuts.map((start, index) => {
    const around = entities.filter((it) => it.offset <= start && start < it.offset + it.length);
    const style = { "data-style": around.map((it) => it.type).join(" "), title: around.find((it) => it.url)?.url ?? false };
    return el("span", style, whole.slice(start, cuts[index + 1]));
  }));
}
