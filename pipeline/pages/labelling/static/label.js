// Joins the page's parts: it draws them, and gives the commands their keys and buttons.

import { caption, drawCards, rivalOf } from "./cards.js";
import { drawAnswers, drawClasses, pickByName } from "./classes.js";
import * as commands from "./commands.js";
import { $, ask, counted, figure, once, target } from "./common.js";
import { player } from "./player.js";
import {
  act,
  actOnCards,
  dismiss,
  focusCards,
  isTimeline,
  load,
  moveTo,
  noteView,
  open,
  poll,
  selectedCards,
  store,
  viewIn,
  warn,
} from "./store.js";
import { drawExport, drawProgress, drawQuality } from "./summary.js";
import { drawTimeline, stepEvent, zoom } from "./timeline.js";
import { drawTopic } from "./topic.js";

const { choose, chosen, playing } = commands;
const chooser = (cardsOf) => (name) => actOnCards(() => choose(name, cardsOf()));
let hasBegun = false;

store.draw = () => {
  const { state, view, page, card } = store;
  if (state.ready && !hasBegun) begin();
  document.body.classList.toggle("ready", Boolean(view));
  [$("#waiting").hidden, $("#desk").hidden] = [Boolean(view), !view];
  if (!state.title) return;
  document.title = $("#title").textContent = `Label ${state.title}`;
  if (!view) return drawProgress();
  const saved = `${counted(state.labelled, "label")} saved, ${figure(state.open)} unlabelled`;
  Object.assign($("#saved"), { textContent: saved, title: state.file });
  Object.assign($("#undo"), { disabled: !state.last_step, title: state.last_step?.[1] ?? "" });
  $("#desk").classList.toggle("timeline", isTimeline());
  $("#timeline").hidden = !isTimeline();
  drawCards();
  drawTopic();
  drawControls();
  player.show(card, page.cards[page.cards.indexOf(card) + 1]);
  if (isTimeline()) drawTimeline();
  drawClasses();
  drawQuality();
  drawExport();
  if (!store.pending) noteView();
  document.body.dataset.idle = !store.pending;
};

// The buttons under the player are for what it plays, and a selection has its own. The keys go to the selection.
function drawControls() {
  const [{ card }, selected] = [store, selectedCards()];
  drawAnswers($("#answers"), playing(), chooser(playing));
  drawAnswers($("#selection .answers"), selected, chooser(selectedCards));
  $("#desk").classList.toggle("selecting", selected.length > 0);
  $("#selection").hidden = !selected.length;
  $("#selection b").textContent = `${selected.length} selected:`;
  $("#caption").textContent = card && !card.isBetween ? `${caption(card)} ${rivalOf(card)}`.trim() : "";
  $("#like").disabled = $("#skip").disabled = !card;
  $("#skip span").textContent = card?.skipped ? "Take back" : "Skip";
  $("#clear").hidden = !card?.label;
  $("#show-timeline").hidden = isTimeline() || !(card?.span || card?.time || card?.seconds >= 10);
}

function begin() {
  hasBegun = true;
  act(async () => {
    store.pile = await ask("pile");
    const wanted = viewIn(location.hash);
    const show = (view) => load(view, "replaceState");
    if (wanted.view) await show(wanted).catch((error) => warn(error.message));
    else if (store.pile.results) await show({ view: "results" });
    if (!store.view || !(wanted.view || store.card)) await show({ view: "suggested" });
    if (!store.state.classes.length) $("#new-class input").focus();
  });
}

function step(columns, rows, isShifted) {
  if (isTimeline()) return stepEvent(columns + rows, isShifted);
  const width = getComputedStyle($("#cards")).gridTemplateColumns.split(" ").length;
  const card = store.page.cards[store.page.cards.indexOf(store.card) + columns + rows * width];
  if (card && isShifted) commands.selectUpTo(card);
  if (card) moveTo(card);
}

// By their buttons' ids, each with its key. They are given the cards that they are for.
const COMMANDS = {
  skip: ["s", commands.skip],
  clear: ["x", commands.unlabel],
  like: ["m", () => store.card && load({ view: "like", ...target(store.card) })],
  "show-timeline": ["t", commands.showTimeline],
  confirm: ["c", () => commands.give(commands.confirmable(), (card) => card.guess)],
  "select-all": ["a", commands.selectAll],
  deselect: ["", () => store.selected.clear()],
  previous: ["b", () => commands.turnPage(-1)],
  next: ["g", () => commands.turnPage(1)],
  "mark-start": ["i", () => player.markStart()],
  "mark-end": ["o", () => player.markEnd()],
};
// These change nothing, so they may be repeated at any speed.
const MOVES = {
  earlier: ["[", () => player.move(-1)],
  later: ["]", () => player.move(1)],
  "event-before": ["", () => stepEvent(-1)],
  "event-after": ["", () => stepEvent(1)],
  "zoom-in": ["+", () => isTimeline() && zoom(3)],
  "zoom-out": ["-", () => isTimeline() && zoom(1 / 3)],
};
const KEYS = {
  ...Object.fromEntries(Object.values({ ...COMMANDS, ...MOVES })),
  "=": MOVES["zoom-in"][1],
  Enter: commands.accept,
  " ": () => commands.toggle(store.card),
  0: (cards) => choose("", cards),
  p: player.toggle,
  Escape() {
    store.selected.clear();
    player.range = null;
  },
};
// These cannot wait their turn, since the next key may be typed into what they open.
const OPENERS = {
  n: () => $("#new-class input").focus(),
  l: () => pickByName(chooser(chosen)),
  z: () => act(() => commands.undo()),
  "/": () => $("#search input").select(),
  "?": () => $("#keys").showModal(),
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function actionFor(key, isShifted) {
  if (key in ARROWS) return () => step(...ARROWS[key], isShifted);
  if (!/^[1-9]$/.test(key)) return KEYS[key];
  return (cards) => {
    const entry = store.state.classes.find(({ slot }) => slot === key - 1);
    return entry && choose(entry.name, cards);
  };
}

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey));
  if (!store.view || $("dialog[open]") || isShortcut) return;
  if (event.target.matches("[data-done]") && /^(\d|Arrow.+)$/.test(key)) focusCards();
  else if (event.target.matches("input, select")) return key === "Escape" && focusCards();
  if (event.target.matches("button, summary, video") && (key === "Enter" || key === " ")) return;
  const opener = key === "g" && isTimeline() ? () => $("#go-to input").select() : OPENERS[key];
  const action = actionFor(key, event.shiftKey);
  if (!opener && !action) return;
  event.preventDefault();
  if (event.repeat && !(key in ARROWS)) return;
  if (opener) opener();
  else actOnCards(() => action(chosen()));
});

// After a click the keys are the cards' again, or Enter would press that button once more.
$("#desk").addEventListener("click", (event) => {
  if (event.detail && event.target.closest("button")) document.activeElement.closest("button")?.blur();
});
for (const [id, [, command]] of Object.entries(COMMANDS)) {
  $(`#${id}`).onclick = once(() => actOnCards(() => command(playing())));
}
for (const [id, [, move]] of Object.entries(MOVES)) $(`#${id}`).onclick = () => actOnCards(move);
for (const tab of document.querySelectorAll("[data-view]")) tab.onclick = () => open({ view: tab.dataset.view });

$("#cards").onclick = (event) => {
  const index = [...$("#cards").children].indexOf(event.target.closest(".tile"));
  if (index < 0) return;
  actOnCards(() => {
    const card = store.page.cards[index];
    if (event.shiftKey) commands.selectUpTo(card);
    else if (event.ctrlKey || event.metaKey || event.target.matches(".tick")) commands.toggle(card);
    moveTo(card);
  });
};
$("#by-name").onclick = () => pickByName(chooser(playing));
$("#undo").onclick = OPENERS.z;
$("#show-keys").onclick = OPENERS["?"];
$("#dismiss").onclick = dismiss;
window.onresize = store.draw;
window.onpopstate = () => {
  const view = viewIn(location.hash);
  if (view.view) act(() => load(view, "replaceState"));
};
poll();
