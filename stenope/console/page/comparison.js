// Gives the viewer this tab's test shot or its chosen result, whichever the open step is about.

import { chosen } from "./choices.js";
import { $, setText } from "./dom.js";
import { emit, get, now, on } from "./server.js";

const viewer = new ResultViewer($("#viewer"));
let kind = null;
let shown = null;

function wanted() {
  if (kind === "shot") return chosen.shot && { shot: chosen.shot };
  const result = now.session?.results.find(({ name, viewable }) => viewable && name === chosen.result);
  return result && { result: result.name };
}

async function draw() {
  if (!kind) return;
  const which = wanted();
  const key = JSON.stringify([kind, which]);
  if (key === shown) return;
  shown = key;
  $("#viewer").hidden = true;
  setText($("#comparison h2"), "");
  setText($("#no-result"), which ? "" : kind === "shot" ? "This tab has no test shot yet." : "There is no finished result to show.", "hint");
  const index = which && (await get("viewer/index", which).catch((error) => error));
  if (key !== shown) return;
  if (index instanceof Error) return setText($("#no-result"), index.message, "hint");
  if (!index) return;
  if (kind === "shot") emit("shot", index);
  setText($("#comparison h2"), index.title ?? which.result);
  $("#viewer").hidden = false;
  viewer.open({
    ...index,
    load: (query) => get("viewer/pictures", { ...which, ...query }),
    values: (query) => get("viewer/values", { ...which, ...query }),
  });
}

on("step", (step) => draw((kind = step.dataset.compares)));
for (const event of ["state", "choice"]) on(event, draw);
