// Running jobs' progress, why a job did not succeed, and which buttons must wait.

import { $, $$, duration, element, lines, redraw } from "./dom.js";
import { chosen } from "./choices.js";
import { on, post, showRefusal } from "./server.js";

const TONES = { done: "good", stopped: "warn", failed: "bad" };
const ESTIMATE_FROM_SHARE = 0.15;
const STARTERS = ":is(button[data-post], form[data-post] > button, form[data-post] .row button, button[data-lane])";

function bar({ title, lane }) {
  const cancel = element("button", { onclick: () => post(`stop/${lane}`) }, "Cancel");
  const parts = [element("b", {}, title), element("progress"), element("span"), cancel];
  return element("div", { className: "job" }, ...parts);
}

function showRunning(jobs) {
  redraw($("#running"), jobs.map(({ title, lane }) => ({ title, lane })), (all) => all.map(bar));
  jobs.forEach(({ step, share, seconds }, index) => {
    const row = $("#running").children[index];
    const left = share > ESTIMATE_FROM_SHARE ? ` · ${duration(seconds / share - seconds)} left` : "";
    $("progress", row).value = share;
    $("span", row).textContent = step + left;
  });
}

function outcomeLines([outcome, message, warnings = []]) {
  if (outcome === "running") return [];
  return [...(message ? [element("span", { className: TONES[outcome] }, message)] : []), ...lines(warnings, "warn")];
}

on("state", ({ jobs }) => {
  const running = jobs.filter((job) => job.outcome === "running");
  // The rail has a display of its own, and a bar would push its buttons from under the pointer.
  showRunning(running.filter((job) => job.kind !== "rail"));
  for (const output of $$("[data-job]")) {
    const job = jobs.find(({ kind }) => kind === output.dataset.job);
    // What a job achieved is shown from the session, where it stays true.
    const told = job?.outcome !== "done" || "told" in output.dataset;
    const foreign = job?.kind === "shot" && ![chosen.shot, chosen.awaited?.shot].includes(job.number);
    redraw(output, job && !foreign ? [job.outcome, told && job.message, job.warnings] : [], outcomeLines);
  }
  for (const button of $$(STARTERS)) {
    const lane = button.closest("[data-lane]")?.dataset.lane ?? "rig";
    // A button that is disabled in earnest would lose the keyboard's focus.
    button.ariaDisabled = running.some((job) => job.lane === lane);
  }
});

addEventListener("click", (event) => {
  if (!event.target.closest("[aria-disabled=true]")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

on("ended", ({ kind, title, outcome, message }) => {
  const inSight = $$(`[data-job="${kind}"]`).some((output) => !output.closest("[hidden]"));
  if (outcome === "failed" && kind !== "connect" && !inSight) showRefusal(Error(`${title}: ${message}`));
});
