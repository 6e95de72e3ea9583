// The gauges, the table of devices, exposure and gain, and what a check found.

import { $, element, fillTable, lines, milliseconds, number, redraw, setText } from "./dom.js";
import { on, post } from "./server.js";

const LOW_DISK_BYTES = 2e9;
const TONES = { ok: "good", dropping: "warn", warning: "warn", lost: "bad", closed: "bad", fault: "bad" };
const SETTINGS = [
  { key: "exposure_us", input: $("[name=exposure_ms]"), note: $("#exposure-read"), scale: 1000 },
  { key: "gain_db", input: $("[name=gain_db]"), note: $("#gain-read"), scale: 1 },
];

function showGauges({ name, cameras, sync, free_bytes }) {
  const working = cameras.filter((camera) => camera.state === "ok").length;
  const failed = cameras.some((camera) => ["lost", "closed"].includes(camera.state));
  document.title = `${name} · Stenope`;
  setText($("#rig-name"), name);
  setText($("#gauge-cameras"), `${working} of ${cameras.length}`, failed ? "bad" : working < cameras.length ? "warn" : "good");
  setText($("#gauge-dropped"), number(sync?.dropped), sync?.dropped ? "warn" : "");
  setText($("#gauge-skew"), sync?.skew_us == null ? "–" : `${number(sync.skew_us, 2)} µs`);
  setText($("#gauge-disk"), `${number(free_bytes / 1e9)} GB`, free_bytes < LOW_DISK_BYTES ? "bad" : "");
}

function showDevices(cameras) {
  const both = (setting, spell) => setting && `${spell(setting.asked)} → ${spell(setting.read)}`;
  const rows = cameras.map((camera) => [
    camera.name,
    [camera.state, TONES[camera.state]],
    camera.serial,
    camera.format,
    both(camera.exposure_us, milliseconds),
    both(camera.gain_db, number),
    number(camera.temperature_c),
    [number(camera.dropped), camera.dropped ? "warn" : ""],
  ]);
  const headers = ["Camera", "State", "Serial", "Frames", "Exposure, ms", "Gain, dB", "°C", "Dropped"];
  fillTable($("#devices table"), headers, rows, () => rows.map((cells) => ({ name: cells[0], cells })));
}

function showSetting({ key, input, note, scale }, cameras) {
  const values = (which) => cameras.map((camera) => camera[key]?.[which]).filter((value) => value != null);
  const range = (list) => [...new Set([Math.min(...list), Math.max(...list)].map((v) => number(v / scale, 6)))];
  const [asked, read] = [values("asked"), values("read")];
  const value = String(range(asked).length === 1 ? range(asked)[0] : "");
  // What is being typed stays, unless the setting itself has changed.
  if (input !== document.activeElement || value !== input.dataset.asked) input.value = input.dataset.asked = value;
  note.textContent = read.length ? `Read back: ${range(read).join(" to ")}` : "Not read back";
}

function finding({ check, status, message }) {
  return element("li", { className: TONES[status] ?? status }, element("b", {}, check), element("p", {}, message));
}

for (const { key, input, scale } of SETTINGS) {
  input.addEventListener("change", async () => {
    if (!input.value || (await post("settings", { [key]: input.valueAsNumber * scale }))) return;
    input.value = input.dataset.asked;
  });
}
$("#settings").addEventListener("submit", (event) => event.preventDefault());

on("state", (state) => {
  showGauges(state);
  showDevices(state.cameras);
  for (const setting of SETTINGS) showSetting(setting, state.cameras);
  $("#no-pulses").hidden = !state.awaiting_pulses;
  $("#fault").hidden = !state.fault && !state.rail?.fault;
  setText($("#fault p"), state.fault ?? state.rail?.fault ?? "");
  $("#losses").hidden = !state.notices.length;
  redraw($("#losses div"), state.notices, lines);
  const findings = state.jobs.find(({ kind }) => kind === "check")?.findings ?? [];
  redraw($("#findings"), findings, () => findings.map(finding));
});
