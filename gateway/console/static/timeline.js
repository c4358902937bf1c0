// The steps of one turn: messages, tool calls and each stage's verdict.

import { el } from "./dom.js";
import { duration, exact, plural } from "./format.js";
import { facts, tag, text } from "./parts.js";

export function decision(it) {
  const runs = it.diff.map((run) => run.kept ?? [text("del", run.removed), text("ins", run.added)]);
  return el("li.decision", { "data-tone": it.effect },
    el("h3", it.hook, tag(it.effect), facts(it.stage, it.surface, duration(it.seconds))),
    text("p.detail", it.detail),
    runs.length && text("div.text", ...runs));
}

function message(it) {
  const images = it.images && `${plural(it.images, "image")}, not shown`;
  if (it.role === "tool") {
    return el("li.tool", { "data-tone": "tool" },
      el("h3", it.name, tag(it.outcome), facts("tool", it.seconds && duration(it.seconds), images)),
      text("div.text.code", it.arguments),
      el("details", el("summary", "Result"), text("div.text.code", it.text)));
  }
  return el("li.said", { "data-tone": it.role },
    el("h3", it.role === "user" ? "To the model" : "Model", facts(it.calls.length && plural(it.calls.length, "tool call"), images)),
    text("div.text", it.text));
}

export const timeline = (turn) => el("div.steps",
  turn.model && facts(turn.model, duration(turn.seconds), `${exact(turn.input_tokens)} tokens in, ${exact(turn.output_tokens)} out`),
  turn.timeline.length ? el("ol.timeline", turn.timeline.map((it) => (it.role ? message(it) : decision(it))))
    : el("p.detail", "No model or hook has left a record of it."));
