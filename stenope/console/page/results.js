// The session's calibrations and results, and starting or going on with a run.

import { choose, chosen } from "./choices.js";
import { $, $$, action, element, fillTable, lines, number, redraw, setText } from "./dom.js";
import { now, on, post, showRefusal } from "./server.js";
import { request } from "./takes.js";

const EXPORTS = { png8: "8-bit PNG", png16: "16-bit PNG", video: "Video", colmap: "COLMAP", nerfstudio: "nerfstudio", ply: "Point cloud" };

function reportLink({ name, report }, text = "Report ↗") {
  const href = `report.html?${new URLSearchParams({ file: report })}`;
  const link = element("a", { href, target: "_blank", ariaLabel: `Report of ${name}` }, text);
  link.dataset.key = `report ${name}`;
  return link;
}

function progress({ finished, done, total, warnings }, running) {
  if (running) return ["under way", "warn"];
  if (!finished) return [total ? `${done} of ${total} done` : "unfinished", "warn"];
  return warnings.length ? [`done, ${warnings.length} warning${warnings.length > 1 ? "s" : ""}`, "warn"] : ["done", "good"];
}

function row(result, running, isTof) {
  const { name, errors, viewable } = result;
  const show = () => {
    choose({ result: name });
    location.hash = "#full-run";
  };
  const buttons = [
    viewable && Object.assign(action("Show", `result ${name}`, show, name), { ariaPressed: name === chosen.result }),
    result.request && !running && action("Go on", `result ${name}`, () => post("run", result.request), name),
    result.report && reportLink(result),
  ].filter(Boolean);
  const figures = errors && `${number(errors.before_mm)} → ${number(errors.after_mm)} against ${errors.reference.split(" (")[0]}`;
  const made = isTof ? figures : Object.values(result.calibrations).join(", ") || null;
  return { name, cells: [name, result.take, result.method, made, progress(result, running), element("span", { className: "row" }, ...buttons)] };
}

function card(result) {
  if (!result) return [];
  const { name, folder, exports, export_kinds } = result;
  const offer = (kind) => action(EXPORTS[kind], `export ${kind}`, () => post("export", { result: name, kind }));
  return [
    element("h3", {}, name),
    ...lines([result.text]),
    ...lines(result.warnings, "warn"),
    element("code", {}, `${now.state.session}/${folder}`),
    ...(export_kinds.length ? [element("div", { className: "row wrap", role: "group", ariaLabel: "Exports" }, "Export", ...export_kinds.map(offer))] : []),
    ...Object.entries(exports).map(([kind, path]) => element("p", {}, `${EXPORTS[kind] ?? kind}: `, element("code", {}, path))),
    ...(result.report ? [reportLink(result)] : []),
  ];
}

/** Return the figures in use, and the warnings and report of the newest try. */
function calibration([texts, faults, last]) {
  const tried = last ? [...lines(last.warnings, "warn"), ...(last.report ? [reportLink(last, `Report of ${last.name} ↗`)] : [])] : [];
  return [...lines(texts, "figures"), ...lines(faults.filter(Boolean), "warn"), ...tried];
}

function drawCalibrations({ noise, poses, truth, results, calibrations, calibration_faults, noise_misfit }) {
  const last = (command) => results.findLast((result) => result.command === command && result.finished);
  const named = (kind, texts) => (texts.length ? [`In use: ${calibrations[kind]}`, ...texts] : []);
  const used = results.find(({ name }) => name === truth);
  redraw($("#noise-figures"), [named("noise", noise.map(({ text }) => text)), [noise_misfit], last("calibrate noise")], calibration);
  redraw($("#pose-figures"), [named("cameras", poses ? [poses.text] : []), [calibration_faults.cameras], last("calibrate poses")], calibration);
  redraw($("#truth-figures"), [used ? [`In use: ${truth}`, used.text] : [], [], used], calibration);
  const profile = noise_misfit ? "No noise profile at these settings" : "Has a noise profile";
  setText($("#gain-profile"), calibrations.noise && now.state.open ? profile : "", noise_misfit ? "warn" : "");
  for (const node of $$("[data-truth]")) {
    setText(node, used ? `Errors are measured against ${truth}. ${used.text}` : "There is no truth yet, so errors cannot be shown.");
  }
}

function draw() {
  const { session, state } = now;
  if (!session) return;
  const { results } = session;
  const first = results.findLast(({ viewable }) => viewable);
  if (!chosen.result && first) return choose({ result: first.name });
  const running = state.jobs.find(({ kind, outcome }) => kind === "run" && outcome === "running")?.result;
  const isTof = state.kind === "tof";
  const headers = ["Result", "Take", "Method", isTof ? "RMS error, mm" : "Calibrations", "Progress", ""];
  fillTable($("#results table"), headers, [results, running, chosen.result], () =>
    results.map((result) => row(result, result.name === running, isTof)).reverse());
  redraw($("#result"), results.find(({ name, viewable }) => viewable && name === chosen.result), card);
  drawCalibrations(session);
}

$("#run").addEventListener("submit", (event) => {
  event.preventDefault();
  const method = now.state.kind === "tof" ? $("#run-method").value : null;
  if (!request().take) showRefusal(Error("Choose a scene take, or record one first."));
  else post("run", { ...request(), method });
});
$("#run-method").value = chosen.method ?? "nonlocal";
$("#run-method").addEventListener("change", ({ target }) => choose({ method: target.value }));
for (const event of ["state", "choice"]) on(event, draw);
