// Finds people and turns. One that is chosen opens as a transcript.

import { say } from "./actions.js";
import { fields, get, link } from "./api.js";
import { el } from "./dom.js";
import { VERDICTS, calendar, time, word, zone } from "./format.js";
import { card, empty, facts, pager, select, tag, text } from "./parts.js";
import { outcomeTags, transcript } from "./transcript.js";

const PAGE = 50, PATIENCE_MS = 1500;
const OUTCOMES = ["answered", "unanswered", "undelivered", "failed", "refused", "stopped", "empty", "step_limit", "silent", "undone"];
const position = (next) => ({ before: next.at, before_id: next.id });

// One call reads only so far back. This goes on while the operator would have nothing to
// read, and otherwise for as long as nobody minds waiting.
async function find(search, hasPeople) {
  const [address, until] = [location.hash, Date.now() + PATIENCE_MS];
  let { turns, next } = await get("turns", search);
  if (!next || turns.length >= PAGE || hasPeople) return { turns, next };
  while (next && turns.length < PAGE && (!turns.length || Date.now() < until) && address === location.hash) {
    say(`Searching, back to ${calendar(next.at).date}…`);
    const further = await get("turns", { ...search, ...position(next) });
    [turns, next] = [[...turns, ...further.turns], further.next];
  }
  say("");
  return { turns, next, slow: true };
}

// A link from the Overview has seconds, which are shown as a time. Otherwise a date will do.
function dateField(name, label, value = "") {
  const moment = /^\d{9,12}$/.test(value) && calendar(Number(value));
  const shown = moment ? `${moment.date}T${moment.clock}` : value;
  return el("label", label, el("input", { id: name, name, type: shown.includes("T") ? "datetime-local" : "date", value: shown }));
}

function form(search, { platforms, hooks }) {
  const choice = (name, label, values, show = (it) => it) => select(name, label,
    [["", "Any"], ...[...new Set([...values, search[name]])].filter(Boolean).map((it) => [it, show(it)])], search[name]);
  function submit(event) {
    const address = link("conversations", { ...search, ...fields(event) });
    if (address === location.hash) dispatchEvent(new Event("hashchange"));
    location.hash = address;
  }
  const change = (event) => void (event.target.matches("select") && event.currentTarget.requestSubmit());
  return el("form.card", { role: "search", "data-keep": "", submit, change },
    el("div.row",
      el("input", { id: "words", name: "words", type: "search", value: search.words ?? "", maxlength: 500,
        placeholder: "A name, an id or words", "aria-label": "Search for a name, an id or words" }),
      el("button.primary", { id: "search" }, "Search")),
    el("div.filters",
      choice("verdict", "Verdict", ["objected", ...VERDICTS, "pass"], word), choice("hook", "Hook", hooks),
      choice("outcome", "Outcome", OUTCOMES, word), choice("platform", "Platform", platforms),
      dateField("since", `From (${zone})`, search.since), dateField("until", "To", search.until)));
}

const personEntry = (it) => el("a.entry", { id: `person-${it.id}`, href: it.last_seen ? link("conversations", { with: it.id }) : link("people", { words: it.id }) },
  el("h3", el("bdi", it.name || "(no name)"), facts(it.id, it.status !== "none" && it.status, it.last_seen && `last here ${time(it.last_seen)}`)));

const turnEntry = (it) => el("a.entry", { id: it.id, href: link("conversations", { turn: it.id }) },
  el("h3", el("bdi", it.sender), facts(it.person.id, !["message", "final"].includes(it.kind) && word(it.kind), time(it.at))),
  text("p", it.text || "(no text)"),
  el("span.tags", outcomeTags(it), it.undelivered && it.outcome !== "undelivered" && tag("undelivered")));

export async function conversations(params) {
  if (params.turn || params.session || params.with) return transcript(params);
  const { before, before_id, ...search } = params;
  const named = search.words?.trim() && !before && await get("people", { words: search.words, limit: 5 });
  const hasPeople = named?.people?.length > 0;
  const [{ turns, next, slow }, choices] = await Promise.all([find(params, hasPeople), get("filters")]);
  const narrowed = Object.keys(search).length > 0;
  return [
    form(search, choices),
    hasPeople && card("People", el("div.entries", named.people.map(personEntry)),
      pager(named.more && el("a", { href: link("people", { words: search.words }) }, "More people"))),
    el("section.card", { "data-still": Boolean(search.words || slow) && "" },
      el("div.row", el("h1", "Turns ", facts(search.person && `of ${search.person}`, "newest first", next && turns.length < PAGE && `searched back to ${time(next.at)}`)),
        narrowed && el("a", { href: "#conversations" }, "Clear the filters")),
      el("div.entries", turns.length ? turns.map(turnEntry) : empty(narrowed ? `No turn matches${next ? " so far" : ""}.` : "No turns here yet.")),
      pager(before && el("a", { id: "newest", href: link("conversations", search) }, "Newest turns"),
        next && el("a", { id: "older", href: link("conversations", { ...search, ...position(next) }) }, "Older turns"))),
  ];
}
