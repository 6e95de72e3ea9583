// The test shot: choosing a crop of a recorded view, and the facts that come of it.

import { $, duration, element, fillSelect, fillTable, number, setText } from "./dom.js";
import { get, now, on, post, showRefusal } from "./server.js";
import { request } from "./takes.js";

const STEP_PX = 8;
const WAYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let size_px = [1, 1];
let centre = [0.5, 0.5];
let overviewOf = null;
let loading = null;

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
  $("#overview").ariaLabel = `The crop, from x ${crop()[0]}, y ${crop()[1]}. Arrow keys move it, and Enter denoises it.`;
  Object.assign($("#overview i").style, { left, top, width, height });
}

async function loadOverview(view) {
  const { take } = request();
  if (now.state.kind === "tof") return;
  overviewOf = take;
  $("#overview").hidden ||= !take;
  const overview = take && (await get("overview", { take, view }).catch(showRefusal));
  if (!overview || take !== overviewOf) return;
  size_px = overview.size_px;
  fillSelect($("#shot-view"), overview.views, overview.view);
  $("#overview img").src = overview.picture;
  $("#overview").hidden = false;
  drawCrop();
}

async function shoot() {
  if (!request().take) return showRefusal(Error("Choose a scene take, or record one first."));
  follow();
  await loading;
  post("shot", { ...request(), view: $("#shot-view").value, crop_px: crop() });
}

function showFacts(shot) {
  const facts = [
    ["The full run takes about", duration(shot.full_run_s)],
    ["Views that helped", shot.helping_views && number(shot.helping_views, 2)],
    ["Calibrations", shot.calibrations && (shot.calibrations.join(", ") || "none")],
  ].filter(([, value]) => value);
  $("#shot-facts").replaceChildren(
    ...facts.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]));
  const mm = (metres) => number(1000 * metres);
  const rows = Object.entries(shot.scores ?? {}).map(([name, score]) =>
    ({ name, cells: [name, mm(score.input_rmse_m), mm(score.rmse_m)] }));
  $("#shot-scores").hidden = !rows.length;
  fillTable($("#shot-scores table"), ["Method", "Before", "After"], rows, () => rows);
  setText($("#shot-scores p"), `RMS error in mm, against ${shot.reference}.`);
}

$("#overview").addEventListener("keydown", (event) => {
  if (event.key === "Enter") $("#shoot").click();
  if (!WAYS[event.key]) return;
  event.preventDefault();
  const box = crop();
  const step = event.shiftKey ? 8 * STEP_PX : STEP_PX;
  centre = size_px.map((whole, axis) => (box[axis] + box[axis + 2] / 2 + step * WAYS[event.key][axis]) / whole);
  drawCrop();
});
$("#overview").addEventListener("click", (event) => {
  const box = $("#overview").getBoundingClientRect();
  centre = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  drawCrop();
  $("#shoot").click();
});
$("#shoot").addEventListener("click", shoot);
$("#shot-size").addEventListener("change", drawCrop);
$("#shot-view").addEventListener("change", () => (loading = loadOverview($("#shot-view").value)));

function follow() {
  const isOpen = now.session && !$("#shoot").closest("[hidden]");
  if (isOpen && request().take !== overviewOf) loading = loadOverview();
}

for (const event of ["state", "choice"]) on(event, follow);
on("shot", showFacts);
