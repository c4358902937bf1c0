// One chat, in order: what its people wrote, what it was sent, and what it never got.

import { get, link } from "./api.js";
import { el } from "./dom.js";
import { calendar, time, word, zone } from "./format.js";
import { empty, facts, pager, tag, text } from "./parts.js";
import { timeline } from "./timeline.js";

export function outcomeTags(it) {
  const ofItsAnswer = it.side && it.side !== "bot" && ["undelivered", "sending"].includes(it.outcome);
  const outcome = it.outcome && it.outcome !== "answered" && tag(it.outcome, `${ofItsAnswer ? "answer " : ""}${word(it.outcome)}`);
  return [outcome, it.verdicts?.map((verdict) => tag(verdict))];
}

const chatName = (it) => `${it.platform}, ${it.private ? "private chat" : `${it.shared ? "shared chat" : "group"} ${it.place.id}`}`;

function steps(id, open) {
  async function toggle({ currentTarget: details }) {
    if (details.open && details.children.length === 1) details.append(timeline(await get("turn", { id })));
  }
  return el("details", { "data-keep": "", open: open && "", toggle }, el("summary", "Steps"));
}

function item(it, { chosen, start }) {
  const attributes = { id: `item-${it.id}`, tabindex: -1, "data-start": start, "aria-current": chosen && "true" };
  if (it.kind === "conversation") return el("li.divider", attributes, "Another conversation");
  const who = { person: it.person?.name || it.person?.id, bot: "Bot", note: word(it.kind) }[it.side];
  const kind = it.side !== "note" && !["message", "final"].includes(it.kind) && word(it.kind);
  const hasSteps = it.id === it.turn && (it.kind !== "command" || it.verdicts.length > 0);
  return el(`li.line.${it.side}`, { ...attributes, "data-kind": it.kind, "data-outcome": it.outcome },
    el("h3", el("bdi", { title: it.person?.id }, who),
      facts(kind, it.to && `sent to ${it.to.id}`, el("time", { title: time(it.at) }, calendar(it.at).clock)), outcomeTags(it)),
    text("blockquote.text", it.quote),
    text("div.text", it.text),
    it.forwards?.map((forward) => [el("p.detail", "Forwarded"), text("blockquote.text", forward)]),
    it.files?.map((name) => el("p.detail", "File: ", el("bdi", name))),
    text("p.cause", it.cause),
    hasSteps && steps(it.id, chosen));
}

// The page opens at the chosen turn, or else at the end that joins the page before it.
function items({ items: all, focus }, { turn, after }) {
  const first = all.find((it) => it.id === turn) ?? (focus && all.find((it) => it.at >= focus));
  const start = first || (after === undefined && all.at(-1));
  const days = Map.groupBy(all, (it) => `${calendar(it.at).weekday} ${calendar(it.at).date}`);
  return [...days].map(([day, some]) => el("section", { id: `day-${day.slice(4)}` },
    el("h2.divider", `${day} ${zone}`),
    el("ol.transcript", some.map((it) => item(it, { chosen: it.id === turn, start: it === start && (first ? "start" : "center") })))));
}

export async function transcript(params) {
  const { turn, session, before, after } = params;
  const page = await get("transcript", { turn, session, before, after, person: params.with });
  const { chat, chats, person, earlier, later } = page;
  const go = (id, label, place) =>
    el("a", { id, href: link("conversations", { with: params.with, session: chat.id, ...place }) }, label);
  return [
    el("div.row.heading",
      el("h1", el("bdi", person?.name || person?.id || "Chat"), " ", facts(person?.id, chatName(chat))),
      person && el("nav", { "aria-label": "This person" },
        el("a", { href: link("conversations", { person: person.id }) }, "Their turns"),
        el("a", { href: link("people", { words: person.id }) }, "Their access"))),
    chats.length > 1 && el("nav", { "aria-label": "Their chats" }, chats.map((it) =>
      el("a", { href: link("conversations", { with: person.id, session: it.id }), "aria-current": it.id === chat.id, title: time(it.at) }, chatName(it)))),
    el("div.card",
      pager(earlier && go("first", "From the start", { after: 1 }), earlier && go("earlier", "Earlier", { before: earlier })),
      page.items.length ? items(page, params) : empty("Nothing is on record here."),
      pager(later && go("later", "Later", { after: later }), later && go("latest", "Latest"))),
  ];
}
