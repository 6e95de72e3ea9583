// Wires the controls that need no more than a request, and starts the rest.

import { $, $$ } from "./dom.js";
import { choose, chosen } from "./choices.js";
import { follow, on, ownTakes, post, readSessionAgain, showRefusal } from "./server.js";
import "./steps.js";
import "./beep.js";
import "./comparison.js";
import "./devices.js";
import "./focus.js";
import "./jobs.js";
import "./live.js";
import "./rail.js";
import "./results.js";
import "./shot.js";
import "./takes.js";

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

addEventListener("focus", readSessionAgain);
on("step", readSessionAgain);

$("#board").addEventListener("change", () => choose({ board: $("#board").value }));
on("state", (state) => {
  $("#scene-frames").defaultValue = state.frames;
  // A guessed square would give every length the wrong scale, so only a known one is filled in.
  const recorded = ownTakes().findLast((take) => take.board)?.board;
  $("#board").defaultValue = chosen.board ?? recorded ?? state.board ?? "";
});

follow();
