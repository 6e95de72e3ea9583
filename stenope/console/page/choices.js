// What this tab has chosen. It outlives a reload, and no other tab sees it.

import { emit, on } from "./server.js";

export const chosen = JSON.parse(sessionStorage.chosen ?? "{}");

export function choose(changes) {
  sessionStorage.chosen = JSON.stringify(Object.assign(chosen, changes));
  emit("choice");
}

// What a job makes is chosen only in the tab that began it.
on("begun", ({ kind, number }) => choose({ awaited: { ...chosen.awaited, [kind]: number } }));

on("ended", ({ kind, number, outcome, take, result }) => {
  if (chosen.awaited?.[kind] !== number) return;
  choose({ awaited: { ...chosen.awaited, [kind]: null } });
  if (kind === "scene" && take) choose({ recorded: take });
  if (outcome !== "done") return;
  if (kind === "shot") choose({ shot: number });
  if (kind === "run" || kind === "truth") choose({ result });
});
