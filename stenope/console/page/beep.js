// Whoever holds the board cannot watch the page, so each of its poses is heard.

import { $ } from "./dom.js";
import { on } from "./server.js";

const PITCH_HZ = 880;
const LENGTH_S = 0.15;

let audio = null;
let heardShare = 0;

function beep() {
  const tone = new OscillatorNode(audio, { frequency: PITCH_HZ });
  const volume = new GainNode(audio, { gain: 0.2 });
  volume.gain.setTargetAtTime(0, audio.currentTime + LENGTH_S / 2, LENGTH_S / 8);
  tone.connect(volume).connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + LENGTH_S);
}

// A browser allows sound only after a click.
$("#board-take").addEventListener("submit", () => (audio ??= new AudioContext()));

on("state", ({ kind, recording, jobs }) => {
  const job = jobs.find((one) => one.kind === "board");
  const share = kind === "array" && recording === "board" ? job.share : 0;
  // The last pose ends the take, so its beep comes as the share drops to 0.
  if (audio && share !== heardShare) beep();
  heardShare = share;
});
