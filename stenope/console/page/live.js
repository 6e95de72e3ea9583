// The live picture: all views as the rig has them, or one enlarged with its meters.

import { $, $$, duration, element, number, redraw, setText, shape, showMap, showPicture } from "./dom.js";
import { get, on, pause } from "./server.js";

const IDLE_MS = 200;
const RATE_OVER_MS = 5000;
const CLIPPED_SHARE = 0.005;
const SOFT_SHARE = 0.8;
const CHANNEL_COLOURS = { 1: ["#aab2c0"], 3: ["#ff5a4f", "#3fd07f", "#4f8dff"] };

let cameras = [];
let chosen = null;
let serial = "";
let boardRefusal = { text: null, message: "" };
let shownAt = [];
let watchedSince = 0;
let turn = 0;
const focusOf = new Map();

const enlargedView = () => (cameras.length === 1 ? cameras[0].name : chosen);

function choose(name) {
  chosen = name;
  serial = "";
  $("#focus-meter").max = 0;
}

function cell(name) {
  const parts = [shape("svg", { class: "board" }), element("span", {}, name), element("em")];
  return element("button", { onclick: () => choose(name), ariaLabel: `Enlarge ${name}` }, ...parts);
}

function drawFocus(measured) {
  for (const [name, focus] of Object.entries(measured)) focusOf.set(name, focus);
  const usual = [...focusOf.values()].sort((a, b) => a - b)[focusOf.size >> 1];
  cameras.forEach(({ name }, index) => {
    const focus = focusOf.get(name);
    const tone = focus < SOFT_SHARE * usual ? "warn" : "";
    setText($("#focus-grid").children[index], focus?.toFixed(0) ?? "–", tone);
  });
}

function drawBoard(svg, { seen, corners, covered } = { covered: [[0]] }) {
  const [rows, columns] = [covered.length, covered[0].length];
  const cells = covered.flatMap((row, y) =>
    row.flatMap((is, x) => (is ? [shape("rect", { x, y, width: 1, height: 1 })] : [])));
  const dots = (corners ?? []).map(([x, y]) => `M${x * columns} ${y * rows}h0`).join("");
  svg.classList.toggle("seen", Boolean(seen));
  svg.setAttribute("viewBox", `0 0 ${columns} ${rows}`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.replaceChildren(...cells, shape("path", { d: dots }));
}

function drawMeters({ histogram, white_level, clipped_share, focus }) {
  // Square roots, so that a few clipped pixels show beside the many dark ones.
  const highest = Math.sqrt(Math.max(...histogram.flat()));
  const outline = (counts) => counts.map((count) => `V${1 - Math.sqrt(count) / highest}h1`).join("");
  $("#histogram").replaceChildren(...histogram.map((counts, channel) =>
    shape("path", { d: `M0 1${outline(counts)}V1z`, fill: CHANNEL_COLOURS[histogram.length][channel] })));
  setText($("#histogram-top"), `${white_level} counts`);
  setText($("#clipped"), `${(100 * clipped_share).toFixed(2)}%`, clipped_share > CLIPPED_SHARE ? "bad" : "");
  setText($("#focus"), focus.toFixed(1));
  const meter = $("#focus-meter");
  Object.assign(meter, { max: Math.max(meter.max, focus), value: focus });
}

function describe({ sheet, view, board }, lookedFor) {
  const { brightening, highlights_share, invalid_share } = sheet ?? view;
  const seeing = Object.values(board ?? {}).filter(({ seen }) => seen).length;
  return [
    lookedFor === boardRefusal.text && boardRefusal.message,
    board && `Board in ${seeing} of ${Object.keys(board).length}`,
    // The brightening hides how much light there is, which stills and flats are set by.
    highlights_share != null && `Highlights at ${number(100 * highlights_share, 2)}% of white`,
    brightening > 1.05 && `Brightened ×${number(brightening, 2)} for display`,
    invalid_share != null && `${(100 * invalid_share).toFixed(1)}% of pixels have no depth`,
  ].filter(Boolean).join(" · ");
}

async function show({ sheet, view, board = {} }, name) {
  if (sheet) {
    await showPicture($("#sheet img"), sheet.picture);
    $$("#sheet .board").forEach((svg, index) => drawBoard(svg, board[cameras[index].name]));
  } else if (view.depth) {
    await showMap($("#depth-map"), view.depth, "Depth", "m");
    if (view.amplitude) await showMap($("#amplitude-map"), view.amplitude, "Amplitude");
    $("#amplitude-map").hidden = !view.amplitude;
  } else {
    await showPicture($("#enlarged img"), view.picture);
    drawBoard($("#enlarged .board"), board[name]);
    drawMeters(view);
  }
  const hadFocus = $("#sheet").contains(document.activeElement);
  $("#sheet").hidden = !sheet;
  $("#depth").hidden = !view?.depth;
  $("#enlarged").hidden = $("#meters").hidden = !view?.picture;
  const opened = view && cameras.length > 1 && $("#all-views").hidden;
  $("#all-views").hidden = !view || cameras.length === 1;
  if (opened && hadFocus) $("#all-views").focus();
  setText($("#live-title"), view ? name : "All views");
}

async function showNext() {
  const view = enlargedView();
  const typed = $("#board").closest("[hidden]") ? undefined : $("#board").value.trim() || undefined;
  const board = typed === boardRefusal.text ? undefined : typed;
  const focus = $("#focus-grid").closest("[hidden]") ? null : cameras[turn++ % cameras.length].name;
  let preview;
  try {
    preview = await get("preview", { after: serial, view, board, focus });
  } catch (error) {
    if (board && !(error instanceof TypeError)) boardRefusal = { text: board, message: error.message };
    return pause(IDLE_MS);
  }
  if (view !== enlargedView()) return;
  const isNew = serial && serial !== preview.serial;
  serial = preview.serial;
  if (!preview.sheet && !preview.view) return;
  await show(preview, view);
  drawFocus(preview.focus ?? {});
  setText($("#live-note"), describe(preview, typed));
  if (isNew) shownAt.push(performance.now());
}

$("#all-views").addEventListener("click", () => choose(null));

on("state", (state) => {
  cameras = state.cameras;
  const cells = $("#sheet .cells");
  const names = cameras.map(({ name }) => name);
  document.body.style.setProperty("--rows", state.grid[0]);
  document.body.style.setProperty("--columns", state.grid[1]);
  redraw(cells, names, () => names.map(cell));
  redraw($("#focus-grid"), names, () =>
    names.map((name) => element("button", { title: name, onclick: () => choose(name) }, "–")));
  const age = (camera) => (camera?.old_s ? `${duration(camera.old_s)} old` : "");
  cameras.forEach((camera, index) => {
    cells.children[index].className = `${camera.state}${camera.old_s ? " old" : ""}`;
    setText($("em", cells.children[index]), age(camera));
  });
  const enlarged = cameras.find(({ name }) => name === enlargedView());
  setText($("#live-age"), age(enlarged) && `Not live: this picture is ${age(enlarged)}`, "warn");
  $("#live").classList.toggle("stale", Boolean(state.fault) || !state.open || state.awaiting_pulses || Boolean(enlarged?.old_s));
  // The time in which no picture came counts too.
  const span = Math.min(performance.now() - watchedSince, RATE_OVER_MS);
  shownAt = shownAt.filter((ms) => ms > performance.now() - span);
  setText($("#gauge-rate"), span > 1000 ? `${((1000 * shownAt.length) / span).toFixed(1)} fps` : "–");
});

(async () => {
  for (;;) {
    const watched = cameras.length && !$("#live").hidden && !document.hidden;
    if (!watched) watchedSince = performance.now();
    await (watched ? showNext() : pause(IDLE_MS));
  }
})();
