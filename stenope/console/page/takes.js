// The session's takes: the table, each step's newest, and the one that is chosen for denoising.

import { choose, chosen } from "./choices.js";
import { $, $$, action, element, fillSelect, fillTable, lines, milliseconds, number, redraw, setText } from "./dom.js";
import { now, on, ownTakes, post } from "./server.js";

const HEADERS = ["Take", "Time", "Views × frames", "ms", "dB", "Dropped", "Verdict", "Checksums", ""];
const TONES = { good: "good", doubtful: "warn", unusable: "bad", verified: "good", damaged: "bad", "changed since verified": "warn" };
const KINDS = {
  noise: ["Noise", "measured from the pictures", "Measure the noise from its pictures"],
  cameras: ["Poses", "found from the pictures", "Find the poses from its pictures"],
};

const remarksOn = (take) => [...take.faults, ...Object.values(take.misfits)];
const time = (iso) => iso.slice(11, 16);

function asideButton({ name, set_aside = false }) {
  return action(set_aside ? "Use again" : "Set aside", `aside ${name}`, () => post("aside", { take: name, undo: set_aside }), name);
}

function rows(take) {
  const { name, verdict, verification, set_aside } = take;
  const cells = [
    name,
    time(take.started),
    `${take.views} × ${take.instants}`,
    take.exposure_us.map(milliseconds).join(", "),
    take.gain_db.map((gain) => number(gain)).join(", "),
    [number(take.dropped), take.dropped ? "warn" : ""],
    set_aside ? "set aside" : [verdict, TONES[verdict]],
    [verification === "verified" ? `verified ${time(take.verified_at)}` : verification, TONES[verification]],
    asideButton(take),
  ];
  return { name, cells, remarks: set_aside ? [] : remarksOn(take) };
}

function lostRow(take) {
  return { name: take.name, cells: [take.name, "", "", "", "", "", ["lost", "bad"], "", asideButton(take)], remarks: [take.fault] };
}

function drawTable({ takes, lost }, recording) {
  const growing = recording ? [{ name: recording, cells: [recording, "", "", "", "", "", ["recording", "warn"], "", ""] }] : [];
  const done = takes.filter(({ name }) => name !== recording);
  fillTable($("#takes table"), HEADERS, [takes, lost, recording], () => [...done.map(rows), ...lost.map(lostRow), ...growing].reverse());
}

function newest(take) {
  if (!take) return [];
  const text = `${take.name}: ${take.whole_sets} of ${take.planned_sets} sets complete.`;
  const doubts = take.verdict === "good" ? [] : [...lines(remarksOn(take)), asideButton(take)];
  return [element("span", { className: TONES[take.verdict] }, text), ...doubts];
}

function drawVerification({ takes, lost, fault, calibration_faults }, recording) {
  const inUse = takes.filter((take) => !take.set_aside && take.name !== recording);
  const open = [...inUse.filter((take) => take.verification !== "verified"), ...lost].map(({ name }) => name);
  if (recording) open.push(recording);
  const count = inUse.length + lost.length + Boolean(recording);
  const faults = [fault, ...Object.values(calibration_faults)].filter(Boolean);
  const whole = count > 0 && !open.length && !faults.length;
  const text = `${count - open.length} of ${count} takes are verified.${open.length ? ` Not so: ${open.join(", ")}.` : ""}`;
  setText($("#verified"), [text, ...faults].join("\n"), whole ? "good" : "warn");
  $("#repair").hidden = !faults.length && !inUse.some((take) => take.verdict === "unusable");
}

/** Return the chosen take, and the calibrations that it is to do without. */
export function request() {
  const take = ownTakes().find(({ name }) => name === chosen.take);
  const ticked = chosen.ignored?.[take?.name] ?? [];
  return { take: take?.name, ignored: ticked.filter((kind) => take.misfits[kind]) };
}

function fit([take, calibrations, ignored]) {
  if (!take) return [];
  const kinds = take.kind === "tof" ? [] : Object.entries(KINDS);
  const parts = kinds.flatMap(([kind, [title, otherwise, offer]]) => {
    const misfit = take.misfits[kind];
    if (!misfit) return lines([`${title}: ${calibrations[kind] ? `${calibrations[kind]}, which fits this take` : otherwise}.`]);
    const box = element("input", { type: "checkbox", checked: ignored.includes(kind) });
    box.dataset.key = `ignore ${kind}`;
    box.onchange = () => {
      const others = ignored.filter((one) => one !== kind);
      choose({ ignored: { ...chosen.ignored, [take.name]: box.checked ? [...others, kind] : others } });
    };
    return [...lines([`${title}: ${misfit}`], "warn"), element("label", { className: "tick" }, box, offer)];
  });
  return [...lines(take.faults, TONES[take.verdict]), ...parts];
}

function drawChoice({ results, calibrations }) {
  const ours = ownTakes().filter((take) => take.purpose === "scene");
  const names = ours.filter((take) => take.instants).map(({ name }) => name).reverse();
  if (names.includes(chosen.recorded)) return choose({ take: chosen.recorded, recorded: null });
  if (!chosen.take && names.length) {
    const begun = results.findLast((result) => !result.finished && names.includes(result.take));
    return choose({ take: begun?.take ?? names[0] });
  }
  const { take, ignored } = request();
  // A take that is no longer there leaves the choice empty. Another in its place could go unnoticed.
  for (const select of $$("[data-takes]")) fillSelect(select, names, take);
  for (const node of $$("[data-fit]")) redraw(node, [ours.find(({ name }) => name === take), calibrations, ignored], fit);
}

function draw() {
  const { session, state } = now;
  if (!session) return;
  const job = state.jobs.find(({ lane, outcome }) => lane === "rig" && outcome === "running");
  drawTable(session, job?.take);
  drawVerification(session, job?.take);
  for (const node of $$("[data-newest]")) {
    const take = ownTakes().findLast(({ purpose }) => purpose === node.dataset.newest);
    redraw(node, job?.kind === node.dataset.newest ? null : take, newest);
  }
  setText($("#session-folder"), state.session);
  drawChoice(session);
}

for (const select of $$("[data-takes]")) select.addEventListener("change", () => choose({ take: select.value }));
for (const event of ["state", "choice"]) on(event, draw);
