// Talking to the console. Every address is relative, so each carries the page's token.

import { $ } from "./dom.js";

const STATE_EVERY_MS = 250;
const listeners = { state: [], begun: [], ended: [], step: [], choice: [], shot: [] };
let revision = null;

/** The rig as it stands, and the session as it is on the disk. The page is drawn from these. */
export const now = { state: null, session: null };

/** Return the takes in use that this kind of rig could have recorded. */
export const ownTakes = () =>
  (now.session?.takes ?? []).filter((take) => !take.set_aside && (take.kind === "tof") === (now.state.kind === "tof"));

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
  const given = Object.entries(query).flatMap(([key, values]) => [values ?? []].flat().map((value) => [key, value]));
  return request(`${path}?${new URLSearchParams(given)}`);
}

/** Ask for something to be done. A refusal is shown, and gives false. */
export async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  try {
    const job = await request(path, { method: "POST", headers, body: JSON.stringify(body) });
    if (job) emit("begun", job);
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

/** Files may have changed in ways that the revision does not tell, as by another program. */
export const readSessionAgain = () => (revision = null);

/** Follow the rig for ever. The state is shown only together with the session that goes with it. */
export async function follow() {
  const ended = new Set();
  for (;;) {
    const state = await get("state").catch(() => null);
    $("#offline").hidden = state !== null;
    document.body.classList.toggle("stale", state === null);
    if (state) {
      const fresh = state.jobs.filter((job) => job.outcome !== "running" && !ended.has(job.number));
      if (fresh.length) showRefusal(null); // It may have been waiting for that job.
      if (state.revision !== revision) {
        revision = state.revision;
        now.session = await get("session").catch((error) => showRefusal(error) ?? now.session);
      }
      now.state = state;
      emit("state", state);
      for (const job of fresh) {
        ended.add(job.number);
        emit("ended", job);
      }
    }
    await pause(state ? STATE_EVERY_MS : 4 * STATE_EVERY_MS);
  }
}
