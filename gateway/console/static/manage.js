// Pairing requests, goals and jobs.

import { action } from "./actions.js";
import { get, link } from "./api.js";
import { el } from "./dom.js";
import { time } from "./format.js";
import { card, empty, facts, pager, tag } from "./parts.js";
import { accessButtons } from "./people.js";

const quoted = (text) => `“${text.length > 60 ? `${text.slice(0, 60)}…` : text}”`;

function request(it) {
  const [target, who] = [`request-${it.id}`, `${it.name || "(no name)"} (${it.account.id}, code ${it.id})`];
  const { deny, block } = accessButtons(target, { id: it.account.id, name: it.name });
  const approve = (role, question) => action("button", target, role, `Approve as ${role}`,
    { path: "pairing", body: { id: it.id, role }, question, done: `Admitted ${who} as ${role}.` });
  return el("div.row", { id: `${target}-row` },
    el("div", { id: target }, el("h3", el("bdi", it.name || "(no name)"), el("code", it.id)), facts(it.account.id, time(it.at))),
    el("span.tags", approve("guest"),
      approve("owner", `Make ${who} an owner? An owner can use every tool and approve commands.`),
      deny, block));
}

// The button asks for a state, and not for a change, of the one goal or job that its row shows.
function standing(it, { target, name, title, path, body, session, more }) {
  const paused = it.status !== "paused";
  return el("div.row", { id: `${target}-row` },
    el("div", { id: target }, title && el("h3", title), el("p.text", { dir: "auto" }, [it.text, ...(it.subgoals ?? [])].join("\n• ")),
      tag(it.status), " ", facts(el("a", { href: link("conversations", { session }) }, it.sender), it.platform, ...more)),
    it.status !== "done" && action("button", target, "switch", paused ? "Pause" : "Resume",
      { path, body: { ...body, paused }, done: `${paused ? "Paused" : "Resumed"} ${name}. Its chat is told.` }));
}

const goal = (it) => standing(it, {
  target: `goal-${it.goal.id}`, name: `the goal ${quoted(it.text)}`, path: "goal", body: { id: it.id, goal: it.goal.id }, session: it.id,
  more: [`${it.turns}/${it.max_turns} turns`, it.reason, it.waits_until && `waiting until ${time(it.waits_until, it.zone.id)}`],
});

const job = (it) => standing(it, {
  target: `job-${it.id}`, name: `job ${it.id}`, title: `Job ${it.id}, ${it.schedule}`, path: "job", body: { id: it.id }, session: it.session.id,
  more: [it.status === "active" ? (it.due ? `next run ${time(it.due, it.zone.id)}` : "running now") : it.zone.id],
});

export async function manage(params) {
  const { goals, jobs, requests } = await get("manage", params);
  const further = (rows, name, label) => pager(
    params[name] && el("a", { href: link("manage", { ...params, [name]: "" }) }, `First ${label}`),
    rows.at(-1)?.more && el("a", { href: link("manage", { ...params, [name]: rows.at(-1).id }) }, `More ${label}`));
  return [
    card(["Pairing requests", facts("Anyone can choose a name, so ask for the code")],
      requests.length ? requests.map(request) : empty("Nobody is waiting to be let in.")),
    card(["Goals", facts("Resuming one gives it a fresh budget")],
      goals.length ? goals.map(goal) : empty("No goals. /goal in a chat sets one."), further(goals, "goals_after", "goals")),
    card("Jobs", jobs.length ? jobs.map(job) : empty("No jobs. Ask the bot for a reminder to make one."), further(jobs, "jobs_before", "jobs")),
  ];
}
