// Shows the page that the address names, and keeps it fresh or says that it is not.
// Each page is a function from the parameters in the address to what <main> holds.

import { guarding } from "./actions.js";
import { get } from "./api.js";
import { conversations } from "./conversations.js";
import { cost } from "./cost.js";
import { el, update } from "./dom.js";
import { calendar, setZone, time, zone } from "./format.js";
import { manage } from "./manage.js";
import { overview } from "./overview.js";
import { people } from "./people.js";
import { playground } from "./playground.js";
import { reviews } from "./reviews.js";

const REFRESH_SECONDS = 4;
const PAGES = new Map(Object.entries({ overview, conversations, people, reviews, manage, cost, playground }));
const [main, trouble, freshness] = ["main", "#trouble", "#freshness"].map((it) => document.querySelector(it));
const current = () => [...PAGES.keys()].find((name) => location.hash.startsWith(`#${name}`)) ?? "overview";
let shown = null; // the address of what <main> holds
let readAt = 0, loads = 0, loading = false;
const errors = { action: "", gateway: "", page: "" };

function report(changed) {
  const { action, gateway, page } = Object.assign(errors, changed);
  const [message, stale] = [action || gateway || page, readAt > 0 && Boolean(gateway || page)];
  if (trouble.textContent !== message) trouble.textContent = message;
  document.body.classList.toggle("stale", stale);
  const { clock, second } = calendar(readAt);
  freshness.textContent = stale ? `Stale: from ${time(readAt)}` : readAt ? `As of ${clock}:${second} ${zone}` : "";
}

async function askStatus() {
  try {
    const status = await get("status", {}, REFRESH_SECONDS);
    setZone(status.zone.id);
    for (const badge of document.querySelectorAll("[data-count]")) badge.textContent = status[badge.dataset.count] || "";
    report({ gateway: "" });
  } catch (error) {
    report({ gateway: error.message });
  }
}

async function show() {
  const [address, load] = [location.hash, ++loads];
  const params = Object.fromEntries(new URLSearchParams(address.split("?")[1]));
  loading = true;
  main.ariaBusy = address !== shown;
  const content = await PAGES.get(current())(params).catch((error) => error);
  if (load !== loads) return;
  [loading, main.ariaBusy] = [false, false];
  if (content instanceof Error) {
    if (address !== shown) (main.replaceChildren(), (readAt = 0), (shown = null));
    return report({ page: content.message });
  }
  readAt = Date.now() / 1000;
  report({ page: "" });
  (address === shown ? refresh : open)(el("div.page", content));
  shown = address;
}

// If the focused element has gone, the keyboard goes on from the card that held it.
function refresh(page) {
  const focused = document.activeElement;
  const card = focused.closest("main .card");
  guarding(() => update(main.firstChild, page));
  if (!focused.isConnected) (card?.isConnected ? card : main).focus({ preventScroll: true });
}

// Back returns to where the reader was. Otherwise a page opens at its top, or at its `data-start`.
function open(page) {
  const { scroll, focus } = history.state ?? {};
  const control = document.activeElement.closest("main form, main nav:not(.pager)") && document.activeElement.id;
  main.replaceChildren(page);
  const start = main.querySelector("[data-start]");
  scrollTo(0, scroll ?? 0);
  if (scroll === undefined) start?.scrollIntoView({ block: start.dataset.start });
  const target = document.getElementById(focus ?? control) ?? start ?? (shown !== null && main);
  if (target) target.focus({ preventScroll: true });
}

function savePlace() {
  if (shown === location.hash) history.replaceState({ scroll: scrollY, focus: document.activeElement.id }, "");
}

function navigate() {
  for (const tab of document.querySelectorAll("header a")) tab.ariaCurrent = tab.hash === `#${current()}`;
  report({ action: "" });
  show();
}

// A page that holds `data-still` is the answer to one question, which is not asked over and over.
function tick() {
  if (document.hidden) return;
  askStatus();
  if (!loading && !main.querySelector("[data-still]")) show();
}

history.replaceState(history.state, "", location.pathname + location.hash); // the cookie replaces the token
history.scrollRestoration = "manual";
addEventListener("unhandledrejection", (event) => (event.preventDefault(), report({ action: event.reason.message })));
addEventListener("acted", (event) => (report({ action: event.detail }), askStatus(), show()));
addEventListener("trying", () => report({ action: "" }));
addEventListener("hashchange", navigate);
for (const name of ["click", "submit", "scrollend", "pagehide"]) addEventListener(name, savePlace, true);
document.addEventListener("visibilitychange", tick);
await askStatus();
navigate();
setInterval(tick, REFRESH_SECONDS * 1000);
