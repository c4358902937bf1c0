// Each page is a function from the parameters in the address to what <main> holds.

import { CLOCK, card, chart, chunk, decision, duration, el, empty, facts, message, number, plural, tag, time } from "./parts.js";

const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
const link = (page, params) => `#${page}?${new URLSearchParams(params)}`;
const fields = (event) => (event.preventDefault(), Object.fromEntries(new FormData(event.currentTarget)));

async function call(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  trouble.textContent = "";
  return response.json();
}
const get = (path, params) => call(`${path}?${new URLSearchParams(params)}`);
const post = (path, body) =>
  call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

async function overview({ period = "day" }) {
  const { checks, queues, problems, bars, hooks } = await get("overview", { period });
  const total = (...keys) => bars.reduce((sum, bar) => keys.reduce((n, key) => n + (bar[key] ?? 0), sum), 0);
  const failing = checks.filter((it) => !(it.healthy && it.ready)).map((it) => it.part);
  const tile = (name, state, waits) => el("div.card.tile",
    { "data-tone": failing.includes(name) ? "failed" : waits ? "paused" : "ok" }, el("h2", name), el("p", state));
  const draw = (options) => chart(bars, {
    nothing: `No turns in the last ${period}.`, ticks: period === "week" ? { weekday: "short" } : CLOCK, ...options,
  });
  const acts = ["rewrite", "redact", "nudge", "review", "block", "error"];
  const byHook = Map.groupBy(hooks, (it) => `${it.stage} ${it.hook}`);
  return [
    el("div.tiles",
      checks.filter((it) => !queues[it.part]).map((it) => tile(it.part, it.state, it.state.startsWith("connecting"))),
      Object.entries(queues).map(([name, [depth, age]]) =>
        tile(name, depth ? `${depth} waiting, for ${duration(age)}` : "empty", depth))),
    problems.map((problem) => el("p.problem", problem)),
    el("div.row", el("h1", "Activity"), el("nav", { "aria-label": "Period" }, ["hour", "day", "week"].map((it) =>
      el("a", { id: it, href: link("overview", { period: it }), "aria-current": it === period }, `Last ${it}`)))),
    el("div.pair",
      draw({ title: "Turns", summary: plural(total("turns"), "turn"), series: ["answered", "unanswered"] }),
      draw({ title: "Latency", summary: "of a whole turn", series: ["median", "p95"], format: duration, overlaid: true }),
      draw({ title: "Tokens", summary: `${number(total("input"))} in, ${number(total("output"))} out`, series: ["input", "output"],
        nothing: `No tokens were counted in the last ${period}.` }),
      draw({ title: "Verdicts", summary: `${number(total(...acts))} stepped in, ${number(total("pass"))} passed`, series: acts,
        nothing: `No hook or filter stepped in during the last ${period}.` })),
    card("Hooks", byHook.size ? [...byHook.values()].map((rows) => {
      const sum = (key) => rows.reduce((n, it) => n + it[key], 0);
      return el("div.row",
        el("h3", rows[0].hook, facts(rows[0].stage, `${duration(sum("seconds") / sum("calls"))} a call`)),
        el("span.tags", rows.map((it) => tag(it.verdict, `${number(it.calls)} ${it.verdict}`))));
    }) : empty(`No hook ran in the last ${period}.`)),
  ];
}

async function conversations({ turn, ...search }) {
  const [{ turns, more }, open] = await Promise.all([get("turns", search), turn && get("turn", { id: turn })]);
  const { before, ...newest } = search;
  const entry = (it) => el("a.entry",
    { id: it.id, href: link("conversations", { ...search, turn: it.id }), "aria-current": it.id === turn },
    facts(it.sender, it.session.platform, it.kind !== "message" && it.kind, time(it.at)),
    el("p", { dir: "auto" }, it.text || "(no text)"),
    el("span.tags", it.outcome !== "answered" && tag(it.outcome), it.verdicts.map((verdict) => tag(verdict))));
  const find = (event) => (location.hash = link("conversations", { ...newest, ...fields(event) }));
  const list = el("div.list",
    el("form.row", { role: "search", submit: find },
      el("input", { id: "words", name: "words", type: "search", value: search.words ?? "", maxlength: 500,
        placeholder: "Search what was said", "aria-label": "Search" }),
      el("button", "Search")),
    search.session && el("p", facts("One session only. "), el("a", { href: "#conversations" }, "Show all")),
    el("div.card.entries", turns.length ? turns.map(entry) : empty(search.words ? "Nothing matches." : "No turns here yet."),
      more && (search.words ? empty("These are the newest matches. Add a word to narrow them.")
        : el("a.entry", { href: link("conversations", { ...search, before: turns.at(-1).at }) }, "Older turns"))));
  if (!open) return el("div.split", list, el("div.card.unchosen", empty("Choose a turn to see its timeline.")));
  return el("div.split.open", list, el("section.card", { id: "turn", tabindex: -1 },
    el("a.back", { href: link("conversations", search) }, "← All turns"),
    el("div.row", el("h2", open.sender, tag(open.outcome)),
      el("a", { href: link("conversations", { session: open.session.id }) }, "This session's turns")),
    facts(open.session.platform, time(open.at), open.model, duration(open.seconds),
      `${number(open.input_tokens)} tokens in, ${number(open.output_tokens)} out`),
    el("ol.timeline", open.timeline.map((it) => (it.role ? message(it) : decision(it))))));
}

async function reviews() {
  const waiting = await get("reviews");
  const part = (label, text, style = "") => text && el("div", el("h3", label), el(`div.text${style}`, { dir: "auto" }, text));
  function review(it) {
    const decide = (verdict, text) => post("review", { id: it.id, verdict, text }).then(show);
    const editor = el("details", el("summary", "Edit"),
      el("form", { submit: (event) => decide("edited", fields(event).text) },
        el("textarea", { name: "text", rows: 6, required: "", "aria-label": "Edited text" }, it.draft),
        el("button", "Approve the edited text")));
    return card([it.kind, facts(it.id, it.name, it.sender, `expires ${time(it.expires)}`)],
      part("Question", it.question),
      it.kind === "call" ? part("It would run", it.draft, ".code") : part("Draft", it.draft),
      part("Reason", [it.gate, it.reason].filter(Boolean).join(": ")),
      it.kind !== "call" && editor,
      el("span.tags", el("button.primary", { click: () => decide("approved") }, "Approve"),
        el("button", { click: () => decide("rejected") }, "Reject")));
  }
  return waiting.length ? waiting.map(review) : card("Reviews", empty("Nothing waits for a decision."));
}

async function manage() {
  const { goals, jobs, requests } = await get("manage");
  const sure = (body) => body.role !== "owner" || confirm("An owner can use every tool and approve commands. Go on?");
  const button = (id, label, path, body) => el("button", { id, click: () => sure(body) && post(path, body).then(show) }, label);
  const standing = (path, it, ...more) => el("div.row",
    el("div", el("p.text", { dir: "auto" }, [it.text, ...(it.subgoals ?? [])].join("\n• ")),
      tag(it.status), " ", facts(it.sender, it.platform, ...more)),
    it.status !== "done" && button(`${path}-${it.id}`, it.status === "paused" ? "Resume" : "Pause", path,
      { id: it.id, paused: it.status !== "paused" }));
  const request = (it) => el("div.row",
    el("div", el("h3", el("bdi", it.name || "(no name)"), el("code", it.id)), facts(it.person, time(it.at))),
    el("span.tags", ["guest", "owner"].map((role) => button(false, `Approve as ${role}`, "pairing", { id: it.id, role }))));
  const next = (job) => job.status === "active" && (job.due ? `next run ${time(job.due)}` : "running now");
  return [
    card(["Pairing requests", facts("Anyone can choose a name, so ask for the code")],
      requests.length ? requests.map(request) : empty("Nobody is waiting to be let in.")),
    card("Goals", goals.length ? goals.map((it) => standing("goal", it, `${it.turns} of ${it.max_turns} turns`, it.reason))
      : empty("No goals. /goal in a chat sets one.")),
    card("Schedules", jobs.length ? jobs.map((it) => standing("job", it, it.schedule, next(it)))
      : empty("No jobs. Ask the bot for a reminder to make one.")),
  ];
}

async function playground() {
  const { surfaces, platforms } = await get("playground");
  const select = (name, label, options) => el("label", label, el("select", { name }, options.map((it) => el("option", it.id))));
  const stages = el("div", empty("Run a text to see each stage's verdict."));
  const sent = el("div", { "aria-live": "polite" }, empty("The messages appear here. Nothing is sent."));
  async function run(event) {
    const { steps, chunks, fate, length } = await post("playground", fields(event));
    stages.replaceChildren(el("ol.timeline", ["transform", "gate", "filter"].map((stage) => {
      const own = steps.filter((it) => it.stage === stage);
      return own.length ? own.map(decision) : el("li", facts(stage === "filter" ? "No filter matched" : `No ${stage} ran`));
    })));
    sent.replaceChildren(...chunks.map((it, index) => el("div.sent", chunk(it),
      facts(`Message ${index + 1} of ${chunks.length}`, plural(it.text.length, "character"), length && `limit ${length.toLocaleString("en")}`))));
    if (fate) sent.append(empty(fate));
  }
  const shortcut = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form.requestSubmit();
  return [
    el("form.card", { submit: run },
      el("label", "Text, or a call's arguments as JSON", el("textarea", { name: "text", rows: 6, required: "", maxlength: 1e5, keydown: shortcut })),
      el("div.row.controls", select("surface", "Surface", surfaces), select("platform", "Platform", platforms),
        el("label", "Tool, for a call or result", el("input", { name: "tool" })),
        el("button.primary", { title: "Ctrl+Enter" }, "Run"))),
    el("div.pair", card("Stages", stages), card("As it would be sent", sent)),
  ];
}

const PAGES = new Map(Object.entries({ overview, conversations, reviews, manage, playground }));
const current = () => [...PAGES.keys()].find((name) => location.hash.startsWith(`#${name}`)) ?? "overview";

// Focus and scrolling carry over to the new elements, so that the keyboard keeps its place.
async function show() {
  const [address, name] = [location.hash, current()];
  const content = await PAGES.get(name)(Object.fromEntries(new URLSearchParams(address.split("?")[1])));
  if (address !== location.hash) return;
  const [focused, inside] = [document.activeElement.id, main.contains(document.activeElement)];
  const scrolled = main.querySelector(".entries")?.scrollTop;
  main.replaceChildren(el("div.page", content));
  main.querySelector(".entries")?.scrollTo(0, scrolled);
  if (inside) (document.getElementById("turn") ?? document.getElementById(focused) ?? main).focus({ preventScroll: true });
  if (main.querySelector("#turn")) scrollTo(0, 0);
  for (const tab of document.querySelectorAll("header a")) tab.ariaCurrent = tab.hash === `#${name}`;
}

history.replaceState(null, "", location.pathname + location.hash); // the cookie replaces the token
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  trouble.textContent = event.reason.message;
});
addEventListener("hashchange", show);
setInterval(() => current() === "overview" && !document.hidden && show(), 15_000);
show();
