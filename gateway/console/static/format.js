// Numbers, times and the store's words, as people read them.

export const number = Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const exact = Intl.NumberFormat("en").format;
export const duration = (s) => (s >= 1 ? `${+s.toFixed(1)} s` : s < 0.001 ? "<1 ms" : `${Math.round(s * 1000)} ms`);
export const plural = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

// The bot's own zone, so that a time reads as it does in the chat, whoever opens the page.
export let zone = "UTC";
export const setZone = (name) => (zone = name);
const formats = new Map();

export function calendar(at, timeZone = zone) {
  if (!formats.has(timeZone)) {
    const digits = Object.fromEntries(["month", "day", "hour", "minute", "second"].map((it) => [it, "2-digit"]));
    formats.set(timeZone, Intl.DateTimeFormat("en", { timeZone, weekday: "short", year: "numeric", hourCycle: "h23", ...digits }));
  }
  const it = Object.fromEntries(formats.get(timeZone).formatToParts(at * 1000).map((part) => [part.type, part.value]));
  return { weekday: it.weekday, date: `${it.year}-${it.month}-${it.day}`, clock: `${it.hour}:${it.minute}`, second: it.second };
}

export function time(at, timeZone = zone) {
  const { weekday, date, clock } = calendar(at, timeZone);
  return `${weekday} ${date} ${clock} ${timeZone}`;
}

export const VERDICTS = ["rewrite", "redact", "nudge", "review", "block", "error",
  "would_rewrite", "would_nudge", "would_review", "would_block"];
const WORDS = new Map(Object.entries({
  would_block: "would have blocked",
  would_nudge: "would have nudged",
  would_review: "would have asked for review",
  would_rewrite: "would have rewritten",
  would_redact: "would have redacted",
  objected: "any but a pass",
  undelivered: "not delivered",
  sending: "not delivered yet",
  empty: "empty answer",
  goal: "goal's step",
  job: "job's run",
  prompted_post: "trigger",
  task: "background task",
  failure: "cause of the failure",
}));
export const word = (name) => WORDS.get(name) ?? name.replaceAll("_", " ");
