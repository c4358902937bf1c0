// Health and activity. Every count is a link to the turns that it counts.

import { get, link } from "./api.js";
import { chart } from "./chart.js";
import { el } from "./dom.js";
import { VERDICTS, calendar, duration, exact, number, plural, word, zone } from "./format.js";
import { card, empty, facts, tabs } from "./parts.js";

function tiles({ checks, queues }) {
  const failing = checks.filter((it) => !(it.healthy && it.ready)).map((it) => it.part);
  const tile = (name, state, waits) => el("div.card.tile",
    { "data-tone": failing.includes(name) ? "failed" : waits ? "paused" : "ok" }, el("h2", name), el("p", state));
  return el("div.tiles",
    checks.filter((it) => !queues[it.part]).map((it) => tile(it.part, it.state, /^(connecting|unavailable)/.test(it.state))),
    Object.entries(queues).map(([name, [depth, age]]) =>
      tile(name, depth ? `${depth} waiting, for ${duration(age)}` : "empty", depth)));
}

export async function overview({ period = "day" }) {
  const state = await get("overview", { period });
  const { problems, bars, step, hooks, spent, undelivered } = state;
  const total = (...keys) => bars.reduce((sum, bar) => keys.reduce((n, key) => n + (bar[key] ?? bar.outcomes[key] ?? 0), sum), 0);
  const turns = (params) => link("conversations", { since: bars[0]?.at, ...params });
  const lead = (words, params) => el("a", { href: turns(params) }, words);
  const count = (amount, name, params) =>
    amount > 0 && el("a.tag", { "data-tone": name, href: turns(params) }, `${exact(amount)} ${word(name)}`);
  const draw = (options, params) => chart(bars, {
    nothing: `No turns in the last ${period}.`,
    tick: (at) => calendar(at)[period === "week" ? "weekday" : "clock"],
    href: (bar) => turns({ ...params, since: bar.at, until: bar.at + step }),
    ...options,
  });
  const outcomes = ["answered", "unanswered", ...new Set(bars.flatMap((bar) => Object.keys(bar.outcomes)))];
  const byHook = Map.groupBy(hooks, (it) => it.hook);
  return [
    tiles(state),
    problems.map((problem) => el("p.problem", problem)),
    el("div.row", el("h1", "Activity ", facts(zone)),
      tabs("Period", "overview", { period }, "period", { hour: "Last hour", day: "Last day", week: "Last week" })),
    el("div.pair",
      draw({ title: "Turns", summary: lead(plural(total("turns"), "turn")), series: ["answered", "unanswered"],
        counts: [...outcomes.map((outcome) => count(total(outcome), outcome, { outcome })), count(undelivered, "undelivered", { outcome: "undelivered" })] }),
      draw({ title: "Latency", summary: "of a whole turn", series: ["median", "p95"], format: duration, overlaid: true }),
      draw({ title: "Tokens", series: ["input", "output"], nothing: `No tokens were counted in the last ${period}.`,
        summary: [lead(`${number(total("input"))} in, ${number(total("output"))} out`), " · ",
          el("a", { href: link("cost", { period: period === "week" ? period : "day" }) }, `cost ${spent?.cost}`)] }),
      draw({ title: "Verdicts", series: VERDICTS.filter((it) => total(it)), nothing: `No hook or filter stepped in during the last ${period}.`,
        summary: lead(`${number(total("pass"))} passed`, { verdict: "pass" }),
        counts: VERDICTS.map((verdict) => count(total(verdict), verdict, { verdict })) }, { verdict: "objected" })),
    card("Hooks", byHook.size ? [...byHook].map(([hook, rows]) => {
      const sum = (key, some = rows) => some.reduce((n, it) => n + it[key], 0);
      return el("div.row",
        el("h3", hook, facts(...new Set(rows.map((it) => it.stage)), `${duration(sum("seconds") / sum("calls"))} a call`)),
        el("span.tags", [...Map.groupBy(rows, (it) => it.verdict)].map(([verdict, some]) => count(sum("calls", some), verdict, { hook, verdict }))));
    }) : empty(`No hook ran in the last ${period}.`)),
  ];
}
