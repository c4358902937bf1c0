// Everyone whom the bot knows, and their access.

import { action } from "./actions.js";
import { fields, get, link } from "./api.js";
import { el } from "./dom.js";
import { time } from "./format.js";
import { empty, facts, pager, tabs, tag } from "./parts.js";

const STATES = { waiting: "asks to be let in", none: "no access of their own" };

// The buttons for one person, by name. `target` is the id of the element that shows who that is.
export function accessButtons(target, { id, name, linked = [] }) {
  const who = `${name || "(no name)"} (${id})`;
  const all = [who, ...linked.map((it) => it.id)].join(" and ");
  const button = (selector, label, done, question) => action(selector, target, label.toLowerCase(), label,
    { path: "person", body: { id, action: label.toLowerCase() }, question, done: `${done} ${who}.` });
  return {
    deny: button("button", "Deny", "Denied"),
    revoke: button("button", "Revoke", "Revoked the pairing of", `Revoke the pairing of ${who}? Any access that the config gives them stays.`),
    block: button("button.danger", "Block", "Blocked", `Block ${all}? Their waiting work, goals and jobs end for good.`),
    unblock: button("button", "Unblock", "Unblocked"),
    erase: action("button.danger", target, "erase", "Erase", {
      path: "erase", body: { id }, doing: `Erasing ${all}…`,
      question: `Erase ${all} for good? Their conversations, notes and files are deleted. Their access, or a block, stays as it is.`,
      done: `Erased ${all}. Backups, the platform and the model's provider keep their own copies.`,
    }),
  };
}

function person(it) {
  const target = `person-${it.id}`;
  const buttons = accessButtons(target, it);
  const name = el("bdi", it.name || "(no name)");
  return el("div.row", { id: `${target}-row` },
    el("div", { id: target },
      el("h3", it.last_seen ? el("a", { href: link("conversations", { with: it.id }) }, name) : name, tag(it.status, STATES[it.status])),
      facts(it.id, it.paired && "paired", it.blocked_by_config && "blocked by the config",
        it.linked.length > 0 && `linked with ${it.linked.map(({ id }) => id).join(", ")}`, it.last_seen && `last here ${time(it.last_seen)}`)),
    el("span.tags", it.status === "waiting" && buttons.deny, it.paired && buttons.revoke,
      it.status === "blocked" ? !it.blocked_by_config && buttons.unblock : buttons.block, buttons.erase));
}

export async function people({ after, words, blocked = "" }) {
  const found = await get("people", { words, blocked, after });
  const submit = (event) => void (location.hash = link("people", { blocked, ...fields(event) }));
  return [
    el("form.card.row", { role: "search", "data-keep": "", submit },
      el("input", { id: "name", name: "words", type: "search", value: words ?? "", maxlength: 500, placeholder: "A name or an id", "aria-label": "Search for a name or an id" }),
      el("button.primary", { id: "search" }, "Search")),
    el("section.card", { tabindex: -1 },
      el("div.row", el("h1", "People ", facts("Anyone can choose a name, so go by the id")),
        tabs("Show", "people", { words, blocked }, "blocked", { "": "Everyone", true: "Blocked" })),
      found.people.length ? found.people.map(person) : empty(words || blocked ? "Nobody matches." : "Nobody has written yet."),
      pager(after && el("a", { href: link("people", { words, blocked }) }, "First people"),
        found.more && el("a", { id: "more", href: link("people", { words, blocked, after: found.people.at(-1).id }) }, "More people"))),
  ];
}
