// Wires the controls that need no more than a request, and starts the rest.

import { $, $$ } from "./dom.js";
import { follow, on, post, showRefusal } from "./server.js";
import "./steps.js";
import "./beep.js";
import "./compare.js";
import "./devices.js";
import "./jobs.js";
import "./live.js";
import "./rail.js";
import "./session.js";
import "./shot.js";

const stop = () => post("stop/rig");
// On the press, not the release; the click is for keyboards.
$("#stop").addEventListener("pointerdown", stop);
$("#stop").addEventListener("click", (event) => event.detail === 0 && stop());
addEventListener("keydown", (event) => event.key === "Escape" && !event.repeat && stop(), true);

for (const button of $$("button[data-post]")) {
  button.addEventListener("click", () => post(button.dataset.post));
}
for (const form of $$("form[data-post]")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const filled = [...new FormData(form)].filter(([, value]) => value.trim());
    post(form.dataset.post, Object.fromEntries(filled));
  });
}
$("#poses").addEventListener("click", () => post("poses", { board: $("#board").value }));
$("#refusal button").addEventListener("click", () => showRefusal(null));

function setSafelight(lit) {
  document.documentElement.classList.toggle("safelit", lit);
  $("#safelight").setAttribute("aria-pressed", lit);
  localStorage.safelight = lit;
}
setSafelight(localStorage.safelight === "true");
$("#safelight").addEventListener("click", () => setSafelight(localStorage.safelight !== "true"));

$("#board").addEventListener("change", () => (localStorage.board = $("#board").value));
let recordedBoard;
on("session", ({ takes }) => (recordedBoard = takes.findLast((take) => take.board)?.board));
on("state", (state) => {
  $("#scene-frames").defaultValue = state.frames;
  // A guessed square would give every length the wrong scale, so only a known one is filled in.
  $("#board").defaultValue = recordedBoard ?? (state.simulated ? state.board : (localStorage.board ?? ""));
});

follow();
