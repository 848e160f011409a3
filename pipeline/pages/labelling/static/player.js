// Plays the current card from a preview, a stretch at a time, and marks ranges in it.

import { $, address, clock } from "./common.js";

const STRETCH = 20; // seconds: the longest preview that the server makes
const LEAD_IN = 4; // shown before a moment, so that its start can be moved
const ONE_CLIP = 10; // a shorter video is labelled whole
const SHORTEST = 0.25;
const video = $("#screen video");
let card, stretch, timer, following;

export const player = {
  range: null, // what the user has marked, in place of the card's own span

  show(shown, next) {
    if (shown === card) return;
    [card, following, this.range] = [shown, next, null];
    $("#playing").textContent = $("#playing").title = card?.name ?? "";
    video.controls = Boolean(card);
    if (card) play(spanOf(card));
    else stop();
  },

  // From a moment, the first step widens it to the stretch around it.
  move(direction) {
    if (!card) return;
    const isWhole = stretch[1] - stretch[0] >= Math.min(STRETCH, card.seconds) - SHORTEST;
    const around = direction < 0 ? stretch[1] + LEAD_IN - STRETCH : stretch[0] - LEAD_IN;
    const wanted = isWhole ? stretch[0] + direction * (STRETCH - LEAD_IN) : around;
    const start = Math.max(0, Math.min(wanted, card.seconds - STRETCH));
    play([start, card.seconds]);
  },

  mark(side) {
    if (!hasRanges()) return;
    const range = [...(this.range ?? spanOf(card))];
    range[side] = Math.min(Number((stretch[0] + video.currentTime).toFixed(2)), card.seconds);
    if (range[1] - range[0] < SHORTEST) {
      range[1 - side] = side ? Math.max(0, range[1] - 2) : Math.min(card.seconds, range[0] + 2);
    }
    this.range = range;
    describe();
  },

  forgetRange() {
    this.range = null;
    describe();
  },

  toggle: () => (video.paused ? video.play().catch(() => {}) : video.pause()),
};

const spanOf = (card) => card.span ?? [0, card.seconds];
const hasRanges = () => Boolean(card) && (Boolean(card.span) || card.seconds >= ONE_CLIP);

function stop() {
  clearTimeout(timer);
  video.removeAttribute("src");
  video.removeAttribute("poster");
  video.load();
  note("");
  describe();
}

const capped = ([start, end]) => [start, Math.min(end, start + STRETCH)];

function play(span) {
  stretch = capped(span);
  stop();
  video.poster = address("thumbnail", card);
  // Passing over a card with the arrow keys should not make its preview.
  timer = setTimeout(() => {
    video.src = address("preview", card, stretch);
    video.play().catch(() => {});
    timer = setTimeout(() => note("Making a preview…"), 500);
  }, 120);
}

function note(text) {
  $("#screen-note").textContent = text;
  $("#screen-note").hidden = !text;
}

function describe() {
  $("#range").hidden = !hasRanges();
  if (!card) return;
  const between = (span) => `${clock(span[0], 1)} to ${clock(span[1], 1)}`;
  const isPart = stretch[0] > 0 || stretch[1] < card.seconds - SHORTEST;
  $("#earlier").hidden = $("#later").hidden = !isPart;
  const range = player.range ?? card.span;
  $("#range-note").textContent =
    (isPart ? `Playing ${between(stretch)} of ${clock(card.seconds)}. ` : "") +
    (range ? `A label goes to ${between(range)}.` : "A label goes to the whole video.");
}

video.addEventListener("loadeddata", () => {
  clearTimeout(timer);
  note("");
  if (following) fetch(address("preview", following, capped(spanOf(following)))).catch(() => {});
});

video.addEventListener("error", async () => {
  clearTimeout(timer);
  const source = video.src;
  const answer = await fetch(source).then((response) => response.json()).catch(() => ({}));
  if (source && source === video.src) note(answer.error ?? "This video cannot be played here.");
});
