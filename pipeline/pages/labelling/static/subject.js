// Draws a small subject's box over the player, and the subject enlarged in a corner.

import { $, address, ask } from "./common.js";
import { store } from "./store.js";

const LINGERING = 0.4; // seconds for which a box outlasts its sample
const INSET = 0.5; // of the picture's height
const COLOUR = "#ffd200";
const [video, canvas] = [$("#screen video"), $("#screen canvas")];
let track = null;

export async function followSubject(card, stretch) {
  track = null;
  if (!card || !store.pile.has_subjects || !video.videoWidth) return;
  const source = video.src;
  const wanted = address("track", card, stretch, { aspect: video.videoWidth / video.videoHeight });
  const { samples } = await ask(wanted).catch(() => ({ samples: [] }));
  if (source !== video.src || !samples.length) return;
  const middle = samples.reduce((sum, [, left, , width]) => sum + left + width / 2, 0) / samples.length;
  track = { start: stretch[0], samples, isOnTheLeft: middle < 0.5 };
  draw(track);
}

function draw(drawn) {
  [canvas.width, canvas.height] = [video.videoWidth, video.videoHeight];
  if (drawn !== track) return;
  requestAnimationFrame(() => draw(drawn));
  const time = track.start + video.currentTime;
  const sample = track.samples.findLast(([seen]) => seen <= time + 0.1);
  if (!sample || time - sample[0] > LINGERING) return;
  const inPixels = (shares) => shares.map((share, index) => share * (index % 2 ? canvas.height : canvas.width));
  const [[left, top, width, height], crop] = [inPixels(sample.slice(1, 5)), inPixels(sample.slice(5))];
  const context = Object.assign(canvas.getContext("2d"), { strokeStyle: COLOUR, lineWidth: canvas.height / 180 });
  const margin = 2 * context.lineWidth;
  context.strokeRect(left - margin, top - margin, width + 2 * margin, height + 2 * margin);
  const scale = INSET * Math.min(canvas.height / crop[3], canvas.width / crop[2]);
  if (scale < 1.3) return;
  const inset = [track.isOnTheLeft ? canvas.width - scale * crop[2] : 0, 0, scale * crop[2], scale * crop[3]];
  context.drawImage(video, ...crop, ...inset);
  context.strokeRect(...inset);
}
