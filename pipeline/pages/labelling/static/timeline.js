// Activity, finds and labels as bars over time. Times here are those of the axis: a card is `at` one.

import { colourOf } from "./classes.js";
import { give, playing } from "./commands.js";
import { $, clamp, clock, element, fill, keyOf, spanOf } from "./common.js";
import { player, SHORTEST } from "./player.js";
import { actOnCards, focusCards, isTimeline, moveTo, open, store } from "./store.js";

const NARROWEST = 5; // seconds in view
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const [TICK_PIXELS, REACH_PIXELS, WIDE_PIXELS] = [75, 6, 60];
const [VIDEOS, ACTIVITY, FINDS, LABELS] = [0, 1, 2, 3]; // the lanes, from the top
const track = $("#track");
let shown = [0, 1]; // the times at its edges
let extent, followed, isAnimated;

const lengthOf = ([start, end]) => end - start;
const timesOf = (card, span = spanOf(card)) => span.map((time) => time + card.at - spanOf(card)[0]);
const shareAt = (time) => (time - shown[0]) / lengthOf(shown);
const secondsPerPixel = () => lengthOf(shown) / track.clientWidth;
const timeAt = (event) => shown[0] + (event.clientX - track.getBoundingClientRect().left) * secondsPerPixel();
const percent = (share) => `${100 * share}%`;

function look(start, length) {
  const seen = clamp(length, Math.min(NARROWEST, lengthOf(extent)), lengthOf(extent));
  const from = clamp(start, extent[0], extent[1] - seen);
  shown = [from, from + seen];
}

export function zoom(factor, around = store.card ? timesOf(store.card)[0] : shown[0]) {
  const [share, length] = [clamp(shareAt(around), 0.1, 0.9), Math.max(lengthOf(shown) / factor, NARROWEST)];
  look(around - share * length, length);
}

export function drawTimeline() {
  const { page, card } = store;
  const whole = [page.videos[0].at, Math.max(...page.videos.map((video) => timesOf(video)[1]))];
  if (String(whole) !== String(extent)) extent = shown = whole;
  if (card && followed !== keyOf(card)) {
    followed = keyOf(card);
    if (timesOf(card)[1] < shown[0] || card.at > shown[1]) look(card.at - lengthOf(shown) / 3, lengthOf(shown));
  }
  drawBars();
  drawTicks();
  drawChosen();
  const isDay = Boolean(store.view.day);
  Object.assign($("#whole-day"), {
    hidden: page.videos_of_day < 2,
    textContent: isDay ? "Only this video" : `The whole day (${page.videos_of_day} videos)`,
  });
  [$("#day-before").hidden, $("#day-after").hidden] = [page.earlier === null, page.later === null];
  if (!isAnimated) drawPlayhead();
}

function drawBars() {
  const { videos, activity, cards } = store.page;
  const pixel = 1000 / track.clientWidth;
  const bars = new Map(); // by lane and colour
  // They come in order, and those that would overlap are one, since thousands take long to paint.
  const add = (lane, colour, [start, end], least = 3) => {
    if (end < shown[0] || start > shown[1]) return;
    const left = 1000 * Math.max(shareAt(start), 0);
    const right = Math.max(1000 * Math.min(shareAt(end), 1), left + least * pixel);
    const key = `${lane} ${colour}`;
    if (!bars.has(key)) bars.set(key, { lane, colour, edges: [] });
    const { edges } = bars.get(key);
    const last = edges.at(-1);
    if (last && left <= last[1]) last[1] = Math.max(last[1], right);
    else edges.push([left, right]);
  };
  for (const video of videos) add(VIDEOS, "recorded", timesOf(video));
  for (const times of activity) add(ACTIVITY, "activity", times, 1.5);
  for (const card of cards) {
    if (card.label) add(LABELS, colourOf(card.label[0]), timesOf(card));
    else if (card.guess?.length) add(FINDS, colourOf(card.guess[0]), timesOf(card));
  }
  const paths = [...bars.values()].map(({ lane, colour, edges }) => {
    const [top, height] = lane === VIDEOS ? [1, 3] : [lane + 0.15, 0.7];
    const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
    path.setAttribute("class", colour);
    path.setAttribute("d", edges.map(([left, right]) => `M${left} ${top}H${right}v${height}H${left}z`).join(""));
    return path;
  });
  $("#track svg").replaceChildren(...paths);
}

function drawTicks() {
  const step = TICKS.find((seconds) => seconds >= TICK_PIXELS * secondsPerPixel()) ?? TICKS.at(-1);
  const timeOfDay = (time) => new Date(1000 * time).toISOString().slice(11, step < 60 ? 19 : 16);
  fill($("#ticks"), [shown, step, store.page.day], function* () {
    for (let time = step * Math.ceil(shown[0] / step); time < shown[1]; time += step) {
      const tick = element("span", {}, store.page.day ? timeOfDay(time) : clock(time));
      tick.style.left = percent(shareAt(time));
      yield tick;
    }
  });
}

function drawChosen() {
  const { card } = store;
  $("#chosen").hidden = !card || (card.isBetween && !player.range);
  if (!card) return;
  const [left, right] = timesOf(card, player.range ?? undefined).map((time) => clamp(shareAt(time), -1, 2));
  Object.assign($("#chosen").style, { left: percent(left), width: percent(right - left) });
  $("#chosen").classList.toggle("unsaved", Boolean(player.range));
}

function drawPlayhead() {
  isAnimated = isTimeline();
  if (!isAnimated) return;
  if (store.card) $("#playhead").style.left = percent(shareAt(timesOf(store.card, [player.time])[0]));
  requestAnimationFrame(drawPlayhead);
}

export function stepEvent(by, needsClass) {
  const { cards } = store.page;
  const index = cards.indexOf(store.card);
  const isAhead = (card, other) => by * (index < 0 ? card.at - store.card.at : other - index) > 0;
  const fits = (card, other) => isAhead(card, other) && (!needsClass || (card.label ?? card.guess)?.length);
  moveTo((by > 0 ? cards.find(fits) : cards.findLast(fits)) ?? store.card);
}

// Within `reach` seconds, and the shortest of those that are equally near.
function nearest(cards, time, reach) {
  const distance = (card) => Math.max(card.at - time, time - timesOf(card)[1], 0);
  const near = cards.filter((card) => distance(card) <= reach);
  return near.sort((a, b) => distance(a) - distance(b) || lengthOf(spanOf(a)) - lengthOf(spanOf(b)))[0];
}

function playFrom(time) {
  const video = nearest(store.page.videos, time, Number.POSITIVE_INFINITY);
  const from = Number(clamp(time - video.at, 0, video.seconds - SHORTEST).toFixed(2));
  const between = { ...video, span: [from, from + SHORTEST], at: video.at + from, isBetween: true };
  const cards = store.page.cards.filter((card) => card.id === video.id);
  const card = nearest(cards, between.at, SHORTEST);
  moveTo(card ?? between);
  if (card && spanOf(card)[1] - from > 1) player.play([from, spanOf(card)[1]]);
}

function onClick(event) {
  const [time, { top, height }] = [timeAt(event), track.getBoundingClientRect()];
  const lane = Math.floor((4 * (event.clientY - top)) / height);
  const cards = store.page.cards.filter((card) => lane === ACTIVITY || (lane === LABELS) === Boolean(card.label));
  const card = lane !== VIDEOS && nearest(cards, time, REACH_PIXELS * secondsPerPixel());
  if (card && lengthOf(spanOf(card)) < Math.max(WIDE_PIXELS * secondsPerPixel(), 10)) moveTo(card);
  else playFrom(time);
}

function dragEnd(side, by, [start, end]) {
  const time = Number(((side ? end : start) + by).toFixed(2));
  if (side) player.range = [start, clamp(time, start + SHORTEST, store.card.seconds)];
  else player.range = [clamp(time, 0, end - SHORTEST), end];
}

// A labelled range is saved as soon as it is let go.
function drop() {
  player.play(player.range);
  return store.card.label && give(playing(), (card) => card.label);
}

track.onpointerdown = (down) => {
  if (down.button) return;
  const [{ side }, before] = [down.target.dataset, shown];
  const range = side && (player.range ?? spanOf(store.card));
  let hasMoved = false;
  track.setPointerCapture(down.pointerId);
  track.onpointermove = (event) => {
    hasMoved ||= Math.abs(event.clientX - down.clientX) > 3;
    if (!hasMoved) return;
    const by = (event.clientX - down.clientX) * secondsPerPixel();
    if (side) dragEnd(Number(side), by, range);
    else look(before[0] - by, lengthOf(before));
    store.draw();
  };
  track.onpointerup = (event) => (hasMoved ? side && actOnCards(drop) : actOnCards(() => onClick(event)));
};

track.onlostpointercapture = () => {
  track.onpointermove = track.onpointerup = null;
};

track.onwheel = (event) => {
  event.preventDefault();
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
    look(shown[0] + event.deltaX * secondsPerPixel(), lengthOf(shown));
  else zoom(1.004 ** -clamp(event.deltaY, -100, 100), timeAt(event));
  store.draw();
};

// On a clock's axis 14:30 is a time of day, if that is on it. Otherwise it counts from the start, as in a player.
function parseTime(text) {
  const parts = /^\d+(:\d\d?){0,2}([.,]\d+)?$/.test(text)
    ? text.replace(",", ".").split(":").map(Number)
    : [Number.NaN];
  const sum = (numbers) => numbers.reduce((total, number) => 60 * total + number);
  const ofDay = store.page.day && parts.length > 1 ? [sum([...parts, 0].slice(0, 3))] : [];
  const time = [...ofDay, extent[0] + sum(parts)].find((each) => extent[0] <= each && each <= extent[1]);
  if (time !== undefined) return time;
  const [first, last] = extent.map((each) => clock(Math.floor(each)));
  throw new Error(`Give a time from ${first} to ${last}.`);
}

$("#go-to").onsubmit = (event) => {
  event.preventDefault();
  actOnCards(() => {
    playFrom(parseTime($("#go-to input").value.trim()));
    $("#go-to").reset();
    focusCards();
  });
};

const openDay = (id) => open({ view: "timeline", id, day: true });
$("#day-before").onclick = () => openDay(store.page.earlier);
$("#day-after").onclick = () => openDay(store.page.later);
$("#whole-day").onclick = () =>
  open({ view: "timeline", id: store.card.id, ...(!store.view.day && { day: true }), card: keyOf(store.card) });
