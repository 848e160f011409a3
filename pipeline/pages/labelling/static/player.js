// Plays the current card from previews, a stretch at a time, and marks ranges in it.

import { $, address, clamp, clock, keyOf, spanOf } from "./common.js";
import { store } from "./store.js";
import { followSubject } from "./subject.js";

export const SHORTEST = 0.25; // seconds, of a range
const STRETCH = 20; // the longest preview that the server makes
const LEAD_IN = 4; // shown before a moment, so that its start can be moved
const ONE_CLIP = 10; // a shorter video is labelled whole
const NEW_RANGE = 3;
const REACTION = 1; // a key this soon after the preview has started over was meant for its end
const video = $("#screen video");
let card, following, timer;
let part; // of the video, which plays over and over
let stretch; // of that part, which is loaded
let hasLooped = false;

export const player = {
  range: null, // what the user has marked, in place of the card's own span

  get time() {
    return stretch[0] + video.currentTime;
  },

  show(shown, next) {
    const isSame = (shown && keyOf(shown)) === (card && keyOf(card));
    [card, following] = [shown, next];
    if (!isSame) {
      this.range = null;
      if (card) this.play(card.isBetween ? [card.span[0], card.seconds] : spanOf(card));
      else stop();
    }
    describe();
  },

  // It takes the place of the card without a break in the picture.
  adopt(other) {
    [card, this.range] = [other, null];
    return other;
  },

  play(span) {
    part = span;
    start(span[0]);
  },

  // From a moment, the first step widens it to the stretch around it.
  move(direction) {
    if (!card) return;
    const isWhole = stretch[1] - stretch[0] >= Math.min(STRETCH, card.seconds) - SHORTEST;
    const around = direction < 0 ? stretch[1] + LEAD_IN - STRETCH : stretch[0] - LEAD_IN;
    const from = clamp(isWhole ? stretch[0] + direction * (STRETCH - LEAD_IN) : around, 0, card.seconds - STRETCH);
    this.play([from, Math.min(from + STRETCH, card.seconds)]);
  },

  markStart() {
    if (!hasRanges()) return;
    const from = Math.min(Number(this.time.toFixed(2)), card.seconds - SHORTEST);
    const [, to] = this.range ?? (card.isBetween ? [0, 0] : spanOf(card));
    this.range = [from, to - from < SHORTEST ? Math.min(from + NEW_RANGE, card.seconds) : to];
  },

  markEnd() {
    if (!hasRanges()) return;
    const [from] = this.range ?? spanOf(card);
    const isLate = hasLooped && video.currentTime < REACTION;
    const to = isLate ? part[1] : Math.min(Number(this.time.toFixed(2)), card.seconds);
    if (to - from < SHORTEST) throw new Error(`The end must come after the start, which is at ${clock(from, 1)}.`);
    this.range = [from, to];
  },

  toggle: () => (video.paused ? resume() : video.pause()),
};

const hasRanges = () => Boolean(card) && (Boolean(card.span) || card.seconds >= ONE_CLIP);
const stretchOf = ([from, to]) => [from, Math.min(to, from + STRETCH)];
const goesOn = () => part[1] - stretch[1] >= SHORTEST;
const resume = () => video.play().catch(() => {});

function stop() {
  clearTimeout(timer);
  video.removeAttribute("src");
  video.removeAttribute("poster");
  video.load();
  followSubject(null);
  note("");
}

function start(from, isLoop = false) {
  [stretch, hasLooped] = [stretchOf([from, part[1]]), isLoop];
  stop();
  if (!store.pile.has_subjects) video.poster = address("thumbnail", card, stretch);
  describe();
  // Passing over a card with the arrow keys should not make its preview.
  timer = setTimeout(() => {
    video.src = address("preview", card, stretch);
    resume();
    timer = setTimeout(() => note("Making a preview…"), 500);
  }, 120);
}

function note(text) {
  $("#screen-note").textContent = text;
  $("#screen-note").hidden = !text;
}

function describe() {
  $("#range").hidden = !hasRanges();
  $("#playing").textContent = [card?.time, card?.name.split("/").at(-1)].filter(Boolean).join(" · ");
  $("#playing").title = card?.name ?? "";
  video.controls = Boolean(card);
  if (!card) return;
  const between = (span) => `${clock(span[0], 1)} to ${clock(span[1], 1)}`;
  const isPart = stretch[0] > 0 || stretch[1] < card.seconds - SHORTEST;
  $("#earlier").hidden = $("#later").hidden = !isPart;
  const range = player.range ?? card.span;
  let effect = `A label goes to ${range ? between(range) : "the whole video"}.`;
  if (player.range)
    effect = `Not saved yet: ${between(range)}. Give it a class${card.label ? ", or press Enter" : ""}.`;
  else if (card.isBetween) effect = "Mark a range to label it.";
  $("#range-note").textContent =
    (isPart && `${stretch}` !== `${range}` ? `Playing ${between(stretch)} of ${clock(card.seconds)}. ` : "") + effect;
  $("#range-note").classList.toggle("unsaved", Boolean(player.range));
}

video.addEventListener("loadeddata", () => {
  clearTimeout(timer);
  note("");
  followSubject(card, stretch);
  const [next, span] = goesOn() ? [card, [stretch[1], part[1]]] : [following, following && spanOf(following)];
  if (next) fetch(address("preview", next, stretchOf(span))).catch(() => {});
});

video.addEventListener("ended", () => {
  if (goesOn()) return start(stretch[1]);
  if (stretch[0] > part[0]) return start(part[0], true);
  hasLooped = true;
  resume();
});

video.addEventListener("timeupdate", () => {
  hasLooped &&= video.currentTime < REACTION || video.ended;
});

video.addEventListener("error", async () => {
  clearTimeout(timer);
  const source = video.src;
  const answer = await fetch(source)
    .then((response) => response.json())
    .catch(() => ({}));
  if (source && source === video.src) note(answer.error ?? "This video cannot be played here.");
});
