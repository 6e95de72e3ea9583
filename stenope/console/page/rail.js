// The rail: where its carriage is, jogging, and a manual rail's questions.

import { $, $$, redraw, setText, shape } from "./dom.js";
import { now, on, post } from "./server.js";

function track({ stops_mm, limits_mm, position_mm }) {
  const known = [...stops_mm, ...limits_mm, position_mm].filter((mm) => mm != null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const at = (mm) => `${(100 * (mm - low)) / (high - low || 1)}%`;
  return [
    shape("line", { x1: 0, x2: "100%", y1: 8, y2: 8 }),
    ...stops_mm.map((mm) => shape("line", { x1: at(mm), x2: at(mm), y1: 4, y2: 12 })),
    ...(position_mm == null ? [] : [shape("circle", { cx: at(position_mm), cy: 8, r: 6 })]),
  ];
}

let asked = null;

function showQuestion(question) {
  const form = $("#rail-question");
  // Between two questions it keeps the focus, so that a second Enter presses nothing else.
  form.hidden = !question && !(now.state.recording && !form.hidden);
  if (!question) $("label", form).textContent = "Recording. Do not touch the rail.";
  if (question && question.number !== asked) {
    form.reset();
    $("label", form).textContent = question.text;
    $("input", form).focus();
  }
  asked = question?.number;
}

$("#rail-question").addEventListener("submit", (event) => {
  event.preventDefault();
  if (asked) post("rail/answer", { number: asked, text: $("#rail-reading").value });
});
// A key that is held down would confirm one stop after another.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());

for (const button of $$("[data-jog]")) {
  button.addEventListener("click", () => post("rail/move", { mm: +button.dataset.jog, relative: true }));
}

/** Say that the carriage is under way, or that its last move was halted. */
function doing(jobs) {
  const job = jobs.findLast(({ lane }) => lane === "rig");
  if (job?.kind !== "rail") return "";
  return { running: `${job.step}…`, stopped: "Stopped" }[job.outcome] ?? "";
}

on("state", ({ rail, jobs }) => {
  const position = $("#rail-position");
  if (!rail || rail.fault) setText(position, "Not connected", "bad");
  else if (rail.position_mm == null) setText(position, "Not homed", "warn");
  else setText(position, `${rail.position_mm.toFixed(2)} mm`);
  setText($("#rail-doing"), doing(jobs), "warn");
  if (rail) redraw($("#rail-track"), rail, track);
  $("#rail-controls").hidden = Boolean(rail?.manual);
  showQuestion(rail?.question);
});
