// The slider that sets a recorded picture beside its result: a test shot's, or a full run's.

import { $, $$, number, setText, showPicture } from "./dom.js";
import { on } from "./server.js";

const results = {};
let kind = null;
let chosen = "Denoised";

/** Return each layer's picture, and a word on how to read it. */
function layersOf({ after, removed, depth, depth_unit }) {
  const range = `${number(depth.low)} (blue) to ${number(depth.high)} ${depth_unit} (red)`;
  const isDepth = depth.uri === after;
  return {
    Denoised: [after, isDepth ? range : "both on one scale"],
    Removed: removed && [removed, "no scene should show in it"],
    Depth: !isDepth && [depth.uri, range],
  };
}

async function draw() {
  const result = results[kind];
  $("#compare").hidden = $("#layers").hidden = !result;
  setText($("#comparison-note"), "");
  if (!result) return;
  const layers = layersOf(result);
  const name = layers[chosen] ? chosen : "Denoised";
  for (const button of $$("#layers button")) {
    button.hidden = !layers[button.textContent];
    button.ariaPressed = button.textContent === name;
  }
  setText($("#comparison-note"), `${result.title} · ${layers[name][1]}`);
  $("#compare .tag.right").textContent = $("#compare .after").alt = name;
  $("#compare .before").src = result.before;
  await showPicture($("#compare .after"), layers[name][0]);
}

for (const button of $$("#layers button")) {
  button.addEventListener("click", () => {
    chosen = button.textContent;
    draw();
  });
}
$("#compare input").addEventListener("input", ({ target }) =>
  $("#compare").style.setProperty("--split", `${target.value}%`));

on("step", (step) => {
  kind = step.dataset.compares;
  draw();
});

on("result", (job, result) => {
  results[job.kind] = result.after && result;
  draw();
});
