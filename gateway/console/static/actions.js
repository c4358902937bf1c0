// Buttons that change something, and the line that says what they did.
//
// An action redraws its page, which can put another button under the pointer or the focus. So all
// of them rest for a moment after one is used, and whenever a refresh has changed which there are.

import { post } from "./api.js";
import { el } from "./dom.js";

const REST_MS = 700;
const notice = document.querySelector("#notice");
const buttons = () => [...document.querySelectorAll("[data-action]")];
let posting = false, resting = 0, fading = 0;

function showRest() {
  for (const button of buttons()) button.ariaDisabled = posting || resting ? "true" : null;
}

function rest() {
  clearTimeout(resting);
  resting = setTimeout(() => ((resting = 0), showRest()), REST_MS);
  showRest();
}

export function say(words) {
  notice.textContent = words;
  clearTimeout(fading);
  fading = setTimeout(() => (notice.textContent = ""), 12_000);
}

// Runs `redraw`, and rests the buttons if it has changed them.
export function guarding(redraw) {
  const offered = () => buttons().map((it) => it.id + it.textContent).join();
  const before = offered();
  redraw();
  (offered() === before ? showRest : rest)();
}

// `question` is asked first, if there is one. `done` is said afterwards. Both name the target.
export async function act(event, { path, body, question, doing = "", done }) {
  if (posting || resting || event.detail > 1 || (question && !confirm(question))) return;
  posting = true;
  showRest();
  say(doing);
  let refusal = "";
  try {
    await post(path, body);
    say(done);
  } catch (error) {
    say("");
    refusal = error.message;
  }
  posting = false;
  rest();
  dispatchEvent(new CustomEvent("acted", { detail: refusal }));
}

// `target` is the id of the element that names what the button acts on.
export const action = (selector, target, name, label, request) =>
  el(selector, { id: `${target}-${name}`, "data-action": "", "aria-describedby": target, click: request && ((event) => act(event, request)) }, label);
