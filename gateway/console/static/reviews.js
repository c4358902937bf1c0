// What waits for an owner.

import { act, action } from "./actions.js";
import { fields, get, link } from "./api.js";
import { el } from "./dom.js";
import { time } from "./format.js";
import { card, empty, facts } from "./parts.js";

const part = (label, text, style = "") => text && el("div", el("h3", label), el(`div.text${style}`, { dir: "auto" }, text));

function review(it) {
  const target = `review-${it.id}`;
  const request = (verdict, text) => ({
    path: "review", body: { id: it.id, verdict, text }, done: `The ${it.kind} ${it.id}, for ${it.name || it.sender}, is ${verdict}.`,
  });
  const editor = el("details", { "data-keep": "" }, el("summary", "Edit"),
    el("form", { submit: (event) => act(event, request("edited", fields(event).text)) },
      el("textarea", { name: "text", rows: 6, required: "", "aria-label": "Edited text" }, it.draft),
      action("button", target, "edit", "Approve the edited text")));
  return el("section.card.review", { id: `${target}-card`, tabindex: -1 },
    el("h2", { id: target }, it.kind, facts(it.id, it.name, it.sender, `expires ${time(it.expires)}`)),
    part("Question", it.question),
    it.kind === "call" ? part("It would run", it.draft, ".code") : part("Draft", it.draft),
    part("Reason", [it.gate, it.reason].filter(Boolean).join(": ")),
    it.kind !== "call" && editor,
    el("div.row", el("a", { href: link("conversations", { with: it.sender }) }, "Read the conversation"),
      el("span.tags", action("button.primary", target, "approve", "Approve", request("approved")),
        action("button", target, "reject", "Reject", request("rejected")))));
}

export async function reviews() {
  const waiting = await get("reviews");
  return waiting.length ? waiting.map(review) : card("Reviews", empty("Nothing waits for a decision."));
}
