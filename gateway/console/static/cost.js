// Tokens and money, by person, chat, model or period.

import { get, link } from "./api.js";
import { el } from "./dom.js";
import { exact, time } from "./format.js";
import { card, empty, facts, tabs } from "./parts.js";

const GROUPINGS = { person: "Person", chat: "Chat", model: "Model", day: "Day", week: "Week", month: "Month" };
const PERIODS = { day: "Today", week: "7 days", month: "30 days", year: "365 days" };

export async function cost({ by = "person", period = "month" }) {
  const { since, total, groups, more } = await get("cost", { by, period });
  const figures = (it) => [exact(it.calls), exact(it.input_tokens), exact(it.output_tokens), it.cost].map((cell) => el("td", cell));
  const name = (it) => [it.name && [el("bdi", it.name), " "], it.name ? facts(it.id) : it.id || "(the bot's own)"];
  const heading = (it) => (by === "person" && it.id.includes(":") ? el("a", { href: link("conversations", { person: it.id }) }, name(it)) : name(it));
  return [
    el("div.row", tabs("Grouping", "cost", { by, period }, "by", GROUPINGS), tabs("Period", "cost", { by, period }, "period", PERIODS)),
    card([`Cost by ${by}`, facts(`since ${time(since, "UTC")}`)], groups.length ? [
      el("table",
        el("thead", el("tr", [GROUPINGS[by], "Calls", "Tokens in", "Tokens out", "Cost"].map((it) => el("th", { scope: "col" }, it)))),
        el("tbody", groups.map((it) => el("tr", el("th", { scope: "row" }, heading(it)), figures(it)))),
        el("tfoot", el("tr", el("th", { scope: "row" }, "All"), figures(total)))),
      more && el("p.detail", `These are the dearest ${groups.length}. “sluice usage” lists them all.`),
      total.unpriced_calls > 0 && el("p.detail", "A cost is unknown where the model has no price. The setting “prices” gives it one."),
    ] : empty("No model was called in this period.")),
  ];
}
