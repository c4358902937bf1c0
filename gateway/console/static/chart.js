// A bar chart over time.

import { el, svg } from "./dom.js";
import { number, time, word } from "./format.js";
import { card, empty } from "./parts.js";

// Each series is a key of the bars. They pile up, unless `overlaid` puts each before the next.
// `href` gives a bar's link, which is for the pointer: the keyboard has the counts and the filters.
export function chart(bars, { title, summary, counts, series, format = number, overlaid, nothing, tick, href }) {
  const top = (bar, index) =>
    series.slice(overlaid ? index : 0, index + 1).reduce((sum, key) => sum + (bar[key] ?? 0), 0);
  const highest = Math.max(0, ...bars.map((bar) => top(bar, series.length - 1)));
  if (!highest) return card(title, empty(nothing), counts?.some(Boolean) && el("p.tags.counts", counts));
  const scale = 10 ** Math.floor(Math.log10(highest));
  const ceiling = scale * [2, 4, 6, 8, 10].find((round) => round * scale >= highest);
  const [x, y] = [(slot) => `${(100 * slot) / bars.length}%`, (value) => `${100 - (100 * value) / ceiling}%`];
  const levels = [0, ceiling / 2, ceiling].map((value) => [
    svg("line", { x2: "100%", y1: y(value), y2: y(value) }),
    svg("text", { x: -8, y: y(value), dy: 4, "text-anchor": "end" }, value ? format(value) : "0"),
  ]);
  const columns = bars.map((bar, slot) => [
    svg("a", { href: href(bar), tabindex: -1, "aria-hidden": true },
      svg("title", {}, [time(bar.at), ...series.map((key) => `${word(key)}: ${format(bar[key] ?? 0)}`)].join("\n")),
      series.map((key, index) => svg("rect", {
        x: x(slot + 0.15), width: x(0.7), y: y(top(bar, index)), height: y(ceiling - top(bar, index)),
        "data-tone": key,
      })).reverse()),
    (bars.length - slot) % 6 === 3 &&
      svg("text", { x: x(slot + 0.5), y: "100%", dy: 18, "text-anchor": "middle" }, tick(bar.at)),
  ]);
  const drawing = svg("svg", { role: "img" }, levels, columns);
  const heading = el("span.facts", summary);
  drawing.ariaLabel = `${title} over time: ${heading.textContent}`;
  return card([title, heading], drawing,
    counts ? el("p.tags.counts", counts) : el("p.legend", series.map((key) => el("span", { "data-tone": key }, key))));
}
