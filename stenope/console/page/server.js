// Talking to the console. Every address is relative, so each carries the page's token.

import { $ } from "./dom.js";

const STATE_EVERY_MS = 250;
const WITH_RESULTS = ["check", "shot", "run"];
const listeners = { state: [], ended: [], result: [], session: [], step: [] };

export const on = (event, listener) => listeners[event].push(listener);
export const emit = (event, ...values) => listeners[event].forEach((listener) => listener(...values));
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function request(path, options) {
  const response = await fetch(`api/${path}`, options);
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return request(`${path}?${new URLSearchParams(given)}`);
}

/** Ask for something to be done. A refusal is shown, and gives false. */
export async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  try {
    await request(path, { method: "POST", headers, body: JSON.stringify(body) });
    showRefusal(null);
    return true;
  } catch (error) {
    showRefusal(error);
    return false;
  }
}

export function showRefusal(error) {
  $("#refusal").hidden = !error;
  $("#refusal p").textContent = error?.message ?? "";
}

/** Follow the rig for ever, and read the session again whenever a job has ended. */
export async function follow() {
  const ended = new Set();
  for (;;) {
    const state = await get("state").catch(() => null);
    $("#offline").hidden = state !== null;
    document.body.classList.toggle("stale", state === null);
    if (state) {
      emit("state", state);
      const fresh = state.jobs.filter((job) => job.outcome !== "running" && !ended.has(job.number));
      for (const job of fresh) {
        ended.add(job.number);
        emit("ended", job);
        if (WITH_RESULTS.includes(job.kind)) {
          get(`result/${job.kind}`).then((result) => emit("result", job, result), showRefusal);
        }
      }
      if (fresh.some((job) => !["rail", "shot"].includes(job.kind))) {
        get("session").then((session) => emit("session", session), showRefusal);
      }
    }
    await pause(state ? STATE_EVERY_MS : 4 * STATE_EVERY_MS);
  }
}
