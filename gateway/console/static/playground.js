// Tries a text on the live pipeline.

import { fields, get, post } from "./api.js";
import { el } from "./dom.js";
import { exact, plural } from "./format.js";
import { card, empty, facts, select, text } from "./parts.js";
import { decision } from "./timeline.js";

// Entities count UTF-16 units, as JavaScript does. A link is styled, and leads nowhere.
function chunk({ text: whole, entities }) {
  const edges = entities.flatMap((it) => [it.offset, it.offset + it.length]);
  const cuts = [...new Set([0, ...edges])].sort((a, b) => a - b);
  return text("div.text.chunk", cuts.map((start, index) => {
    const around = entities.filter((it) => it.offset <= start && start < it.offset + it.length);
    const style = { "data-style": around.map((it) => it.type).join(" "), title: around.find((it) => it.url)?.url };
    return el("span", style, whole.slice(start, cuts[index + 1]));
  }));
}

const verdicts = ({ steps }) => el("ol.timeline", ["callback", "transform", "gate", "filter"].map((stage) => {
  const own = steps.filter((it) => it.stage === stage);
  if (stage === "callback") return own.map(decision);  // Only a call has any.
  return own.length ? own.map(decision) : el("li", facts(stage === "filter" ? "No filter matched" : `No ${stage} ran`));
}));

const messages = ({ chunks, file, fate, length }) => el("div",
  chunks.map((it, index) => el("div.sent", chunk(it),
    facts(`Message ${index + 1} of ${chunks.length}`, plural(it.text.length, "character"), length && `limit ${exact(length)}`))),
  file && el("div.sent", text("div.text.chunk.code", file.text), facts(`As the file ${file.name}, since it is longer than file_over`)),
  fate && empty(fate));

export async function playground() {
  const { surfaces, platforms } = await get("playground");
  const [stages, sent] = [el("div"), el("div", { "aria-live": "polite" })];
  let runs = 0;
  // A result is only ever shown under the form that it came from.
  function reset(state, busy = false) {
    [stages.ariaBusy, runs] = [busy, runs + 1];
    stages.replaceChildren(empty(state ?? "Run a text to see each stage's verdict."));
    sent.replaceChildren(empty(state ?? "The messages appear here. Nothing is sent."));
    return runs;
  }
  async function submit(event) {
    const run = reset("Running…", true);
    dispatchEvent(new Event("trying"));
    const result = await post("playground", fields(event)).catch((error) => error);
    if (run !== runs) return;
    reset();
    if (result instanceof Error) throw result;
    stages.replaceChildren(verdicts(result));
    sent.replaceChildren(messages(result));
  }
  const shortcut = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
  };
  const ids = (options) => options.map((it) => [it.id]);
  reset();
  return [
    el("form.card", { "data-still": "", submit, input: () => reset() },
      el("label", "Text, or a call's arguments as JSON", el("textarea", { name: "text", rows: 6, required: "", maxlength: 1e5, keydown: shortcut })),
      el("div.row.controls", select("surface", "Surface", ids(surfaces)), select("platform", "Platform", ids(platforms)),
        el("label", "Tool, for a call or result", el("input", { name: "tool" })),
        el("button.primary", { title: "Ctrl+Enter" }, "Run"))),
    el("div.pair", card("Stages", stages), card("As it would be sent", sent)),
  ];
}
