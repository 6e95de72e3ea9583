// The test shot: choosing a crop of a recorded view, and the facts that come of it.

import { $, duration, element, fillSelect, number, showMap } from "./dom.js";
import { get, on, post, showRefusal } from "./server.js";

let size_px = [1, 1];
let centre = [0.5, 0.5];
let overviewOf = null;

/** Return (x, y, width, height) about the chosen centre, inside the view. */
function crop() {
  const sides = size_px.map((whole) => Math.min(+$("#shot-size").value, whole));
  const corner = sides.map((side, axis) => {
    const start = Math.round(centre[axis] * size_px[axis] - side / 2);
    return Math.max(0, Math.min(start, size_px[axis] - side));
  });
  return [...corner, ...sides];
}

function drawCrop() {
  const [left, top, width, height] = crop().map((px, index) => `${(100 * px) / size_px[index % 2]}%`);
  Object.assign($("#overview i").style, { left, top, width, height });
}

async function loadOverview(view) {
  const take = $("#shot-take").value;
  if (!take || document.body.dataset.rig === "tof" || (take === overviewOf && !view)) return;
  try {
    const overview = await get("overview", { take, view });
    overviewOf = take;
    size_px = overview.size_px;
    fillSelect($("#shot-view"), overview.views);
    $("#shot-view").value = overview.view;
    $("#overview img").src = overview.picture;
    $("#overview").hidden = false;
    drawCrop();
  } catch (error) {
    showRefusal(error);
  }
}

async function shoot() {
  const take = $("#shot-take").value;
  if (!take) return showRefusal(Error("There is no scene take yet. Record one first."));
  await loadOverview();
  post("shot", { take, view: $("#shot-view").value, crop_px: crop() });
}

function showFacts(shot) {
  $("#shot-facts").hidden = !shot.after;
  if (!shot.after) return;
  showMap($("#shot-depth"), shot.depth, "", shot.depth_unit);
  const facts = [
    ["The full run takes about", duration(shot.full_run_s)],
    ["Views that helped", shot.helping_views && number(shot.helping_views, 2)],
    ["Calibrations", shot.calibrations && (shot.calibrations.join(", ") || "none")],
  ].filter(([, value]) => value);
  $("#shot-facts dl").replaceChildren(
    ...facts.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]));
}

$("#overview").addEventListener("click", (event) => {
  const box = $("#overview").getBoundingClientRect();
  centre = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  drawCrop();
  $("#shoot").click();
});
$("#shoot").addEventListener("click", shoot);
$("#shot-size").addEventListener("change", drawCrop);
$("#shot-take").addEventListener("change", () => loadOverview());
$("#shot-view").addEventListener("change", () => loadOverview($("#shot-view").value));

const isOpen = () => !$("#shoot").closest("[hidden]");
on("step", () => isOpen() && loadOverview());
on("session", () => isOpen() && loadOverview());
on("result", (job, result) => job.kind === "shot" && showFacts(result));
