// The day's steps: which there are for this kind of rig, which is open, and which are done.

import { $, $$, element } from "./dom.js";
import { emit, now, on, ownTakes, post } from "./server.js";

let steps = [];
let subject = null;
let visited = [];

const anchor = (step) => `#${step.dataset.step.toLowerCase().replaceAll(" ", "-")}`;

function arrange(kind) {
  document.body.dataset.rig = kind;
  for (const node of $$(`[data-rigs]:not([data-rigs~="${kind}"])`)) {
    node.hidden = true;
    for (const input of [node, ...$$("input", node)]) input.removeAttribute("name");
  }
  steps = $$("[data-step]").filter((step) => !step.hidden);
  const link = (step) => element("li", {}, element("a", { href: anchor(step) }, step.dataset.step));
  $("#steps").replaceChildren(...steps.map(link));
  open();
}

function open() {
  const index = Math.max(steps.findIndex((step) => anchor(step) === location.hash), 0);
  const [step, next] = steps.slice(index);
  const screens = (step.dataset.screens ?? "live").split(" ");
  for (const other of steps) other.hidden = other !== step;
  for (const other of $$(".screen")) other.hidden = !screens.includes(other.id);
  $$("#steps a").forEach((link, at) => (link.ariaCurrent = at === index ? "step" : null));
  $("#next").hidden = !next;
  $("#next").textContent = `Next: ${next?.dataset.step} ›`;
  $("#next").onclick = () => (location.hash = anchor(next));
  if (screens.includes("live")) setUp(step.dataset.subject ?? "scene");
  if (step.dataset.done === "visit") visited = ["visit"];
  emit("step", step);
}

/** A simulated rig has the caps, the flat field or the board put before it. */
function setUp(purpose) {
  if (purpose !== subject && now.state.simulated) post("subject", { purpose: (subject = purpose) });
}

addEventListener("hashchange", () => steps.length && open());
// Another tab may have put something else there.
addEventListener("focus", () => subject && now.state.simulated && post("subject", { purpose: subject }));
for (const form of $$("form[data-subject]")) {
  form.addEventListener("focusin", () => setUp(form.dataset.subject));
}

function doneIn({ takes, lost, noise, noise_misfit, poses, truth, results }) {
  const inUse = takes.filter((take) => !take.set_aside);
  const scene = ownTakes().findLast((take) => take.purpose === "scene");
  const steps = {
    noise: noise.length && !noise_misfit,
    cameras: poses,
    truth,
    scene: scene?.verdict === "good",
    denoised: results.some((result) => result.finished && result.method && result.take === scene?.name),
    verify: inUse.length && !lost.length && !now.state.recording && inUse.every((take) => take.verification === "verified"),
  };
  return Object.keys(steps).filter((name) => steps[name]);
}

on("state", ({ kind, jobs }) => {
  if (!document.body.dataset.rig) arrange(kind);
  // The rig file has been changed to another kind.
  if (document.body.dataset.rig !== kind) location.reload();
  const tried = jobs.filter((job) => job.outcome === "done" && ["check", "shot"].includes(job.kind));
  const done = [...tried.map((job) => job.kind), ...(now.session ? doneIn(now.session) : [])];
  $$("#steps a").forEach((link, at) => {
    // A step with nothing to finish is done once it has been left.
    const reasons = link.ariaCurrent ? done : [...done, ...visited];
    link.classList.toggle("done", reasons.includes(steps[at].dataset.done));
  });
});
