// The session's takes and reports.

import { $, $$, element, fillSelect, fillTable, milliseconds, number, redraw, setText } from "./dom.js";
import { on } from "./server.js";

const HEADERS = ["Take", "Purpose", "Time", "Views × frames", "Exposure, ms", "Gain, dB", "Dropped", "Ending"];

function row(take) {
  return [
    take.name,
    take.purpose,
    take.started.slice(11, 16),
    `${take.views} × ${take.instants}`,
    milliseconds(take.exposure_us),
    number(take.gain_db),
    [number(take.dropped), take.dropped ? "warn" : ""],
    [take.ending, { finished: "good", stopped: "warn" }[take.ending] ?? "bad"],
  ];
}

function lostRow({ name, purpose }) {
  return [name, purpose ?? "", "", "", "", "", "", ["gone or damaged", "bad"]];
}

function link({ name, path }) {
  const href = `session/${path.split("/").map(encodeURIComponent).join("/")}`;
  return element("li", {}, element("a", { href, target: "_blank" }, name));
}

on("state", (state) => setText($("#session-folder"), state.session));

on("session", ({ takes, lost, calibrations, reports }) => {
  fillTable($("#takes table"), HEADERS, [...takes.map(row), ...lost.map(lostRow)].reverse());
  for (const list of $$("[data-reports]")) {
    const fitting = reports.filter(({ name }) => name.startsWith(list.dataset.reports));
    redraw(list, fitting.reverse(), (all) => all.map(link));
  }
  const isTof = (kind) => kind === "tof";
  const ours = takes.filter((take) => isTof(take.kind) === isTof(document.body.dataset.rig));
  const scenes = ours.filter((take) => take.purpose === "scene" && take.instants);
  for (const select of [$("#shot-take"), $("#run-take")]) {
    fillSelect(select, scenes.map((take) => take.name).reverse());
  }
  const source = (kind) => (calibrations.includes(kind) ? "calibrated" : "found from the pictures");
  setText($("#run-calibrations"), `Noise: ${source("noise")}. Poses: ${source("cameras")}.`);
});
