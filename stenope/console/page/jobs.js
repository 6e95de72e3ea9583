// Running jobs' progress, finished jobs' outcomes, and which buttons must wait.

import { $, $$, duration, element, redraw } from "./dom.js";
import { on, post, showRefusal } from "./server.js";

const TONES = { done: "good", stopped: "warn", failed: "bad" };
const ESTIMATE_FROM_SHARE = 0.15;
const STARTERS = ":is(button[data-post], form[data-post] button, button[data-lane]):not(#rail-question *)";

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

function outcomeLines([outcome, message, warnings, lane]) {
  if (!message) return [];
  const count = `${warnings.length} warning${warnings.length > 1 ? "s" : ""}`;
  const texts = warnings.map((warning) => element("p", {}, warning));
  // A doubtful take must be noticed now, while it can be recorded again.
  const doubtful = lane === "rig" && outcome === "done" && texts.length > 0;
  const open = doubtful || texts.length === 1;
  const more = element("details", { open }, element("summary", {}, count), ...texts);
  const className = doubtful ? "warn" : TONES[outcome];
  return [element("span", { className }, message), ...(texts.length ? [more] : [])];
}

on("state", ({ jobs }) => {
  const running = jobs.filter((job) => job.outcome === "running");
  // The rail has a display of its own, and a bar would push its buttons from under the pointer.
  showRunning(running.filter((job) => job.kind !== "rail"));
  for (const output of $$("[data-job]")) {
    const job = jobs.find(({ kind }) => kind === output.dataset.job);
    redraw(output, [job?.outcome, job?.message, job?.warnings, job?.lane], outcomeLines);
  }
  for (const button of $$(STARTERS)) {
    const lane = button.closest("[data-lane]")?.dataset.lane ?? "rig";
    button.disabled = running.some((job) => job.lane === lane);
  }
});

on("ended", ({ kind, title, outcome, message }) => {
  const inSight = $$(`[data-job="${kind}"]`).some((output) => !output.closest("[hidden]"));
  if (outcome === "failed" && kind !== "connect" && !inSight) showRefusal(Error(`${title}: ${message}`));
});
