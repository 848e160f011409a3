// What the keys and buttons do. A card shows a label only once the server has said that it is on disk.

import { isDone, isOffer, showAnswers, showCards, tile } from "./cards.js";
import { $, Stopped, ask, counted, target } from "./common.js";
import { player } from "./player.js";
import { showClasses, showExport, showProgress, showQuality } from "./summary.js";

const STOPPED =
  "Label has stopped, and nothing more can be saved. All that was shown as saved is safe. " +
  "Start it again, and open the address that it prints.";
let state = { ready: false };
let view = { view: "suggested" };
let cards = [];
let current = 0;
let pending = 0;
let queue = Promise.resolve();
let scene = 0; // counts the times that the cards were replaced, or an action failed
let notice, pollTimer;
const undoings = [];

// Actions run one after another, so that quick keys each meet the card that they were meant for.
function act(action) {
  pending += 1;
  document.body.dataset.idle = false;
  queue = queue.then(action).catch(fail).finally(() => {
    pending -= 1;
    draw();
  });
}

// A key that was pressed before its card came into view, or behind one that failed, would label the wrong video.
function actOnCards(action) {
  const seen = scene;
  act(() => (seen === scene || action === COMMANDS.undo) && action());
}

function fail(error) {
  scene += 1;
  document.body.classList.toggle("stopped", error instanceof Stopped);
  warn(error instanceof Stopped ? STOPPED : error.message);
}

function warn(text, offer, onclick) {
  $("#alert").hidden = !text;
  if ($("#alert span").textContent !== text) $("#alert span").textContent = text;
  Object.assign($("#alert button"), { hidden: !offer, textContent: offer ?? "", onclick });
}

async function send(path, body) {
  state = await ask(path, body);
  warn("");
  pollLater();
  return state.undo;
}

async function load(wanted, takesFocus = true) {
  $("#cards").ariaBusy = true;
  try {
    const { title, ...query } = wanted;
    state = await ask(`cards?${new URLSearchParams(query)}`);
  } finally {
    $("#cards").ariaBusy = false;
  }
  show(wanted, state.cards, 0, takesFocus);
}

function show(shownView, shownCards, index, takesFocus = true) {
  [view, cards, scene] = [shownView, shownCards, scene + 1];
  const clickOn = (index) => (event) => actOnCards(() => onTile(event, index));
  $("#cards").replaceChildren(...cards.map((card, index) => tile(card, clickOn(index))));
  moveTo(index, takesFocus);
}

const open = (wanted) => act(() => load(wanted));
const listsLabels = () => view.view === "labelled" || view.view === "doubts";
const toggle = (card) => card && (card.selected = !card.selected);

function chosen() {
  const selected = cards.filter((card) => card.selected);
  return selected.length ? selected : cards.slice(current, current + 1);
}

function moveTo(index, takesFocus = true) {
  current = Math.max(0, Math.min(index, cards.length - 1));
  draw();
  if (takesFocus) $("#cards").children[current]?.focus();
}

async function next() {
  if (isOffer(view)) {
    const rest = cards.filter((card) => !isDone(card));
    if (rest.length) await skip(rest);
    return load({ view: "suggested" });
  }
  // Lists of unlabelled videos lose those that were labelled meanwhile.
  const staying = listsLabels() ? cards : cards.filter((card) => !card.label);
  return load({ ...view, offset: (view.offset ?? 0) + staying.length });
}

async function advance() {
  const after = cards.findIndex((card, index) => index > current && !isDone(card));
  const index = after < 0 ? cards.findIndex((card) => !isDone(card)) : after;
  if (index >= 0) moveTo(index);
  else if (listsLabels()) moveTo(current + 1);
  else await next();
}

// Undoing also returns to the cards that were on view.
function remember(changed, revert) {
  const [before, shown] = [changed.map((card) => ({ ...card, selected: false })), [view, cards, current]];
  undoings.push(async () => {
    await revert();
    changed.forEach((card, index) => Object.assign(card, before[index]));
    show(...shown);
  });
}

// `namesOf` gives a card's new classes: none of them with [], and no label at all with null.
async function give(changed, namesOf, moves = true) {
  if (!changed.length) return;
  const range = changed.length === 1 && changed[0] === cards[current] ? player.range : null;
  const labels = changed.map((card) => ({
    ...target(card, range ?? card.span),
    names: namesOf(card),
    check: card.check,
  }));
  // A range that is moved must not keep its label at the old times.
  const vacated = range && changed[0].span && changed[0].label ? [{ ...target(changed[0]), names: null }] : [];
  const undo = await send("labels", { labels: [...vacated, ...labels] });
  remember(changed, () => send("undo", { undo }));
  changed.forEach((card, index) => {
    Object.assign(card, { label: labels[index].names, span: range ?? card.span, skipped: false });
    card.selected &&= !moves;
  });
  player.forgetRange();
  if (moves) await advance();
  else moveTo(current); // or Enter would press the clicked button again
}

function choose(name) {
  if (!name) return give(chosen(), () => []);
  if (!state.has_tags) return give(chosen(), () => [name]);
  const allHaveIt = chosen().every((card) => card.label?.includes(name));
  const toggled = (card) => {
    const others = (card.label ?? []).filter((other) => other !== name);
    if (!allHaveIt) return [...others, name];
    return others.length ? others : null;
  };
  return give(chosen(), toggled, false);
}

async function skip(changed) {
  const ids = changed.map((card) => card.id);
  await send("skip", { ids });
  remember(changed, () => send("skip", { ids, skipped: false }));
  changed.forEach((card) => Object.assign(card, { skipped: true, selected: false }));
}

async function editClasses(change) {
  const undo = await send("classes", change);
  const refresh = () => load(view.name === undefined ? view : { view: "labelled" });
  undoings.push(() => send("undo", { undo }).then(refresh));
  if (change.old) await refresh();
}

const accepted = () => chosen().filter((card) => card.guess && (!card.label || view.view === "doubts"));

const COMMANDS = {
  accept: () => (accepted().length ? give(accepted(), (card) => card.guess) : advance()),
  skip: () => cards.length && skip(chosen()).then(advance),
  clear: () => give(chosen().filter((card) => card.label), () => null, false),
  undo: () => undoings.pop()?.(),
  like: () => cards.length && load({ view: "like", ...target(cards[current]), title: cards[current].name }),
  confirm: () => view.view === "finds" && give(cards.filter((card) => !isDone(card)), (card) => card.guess),
  next,
  "select-all": () => select(!cards.every((card) => card.selected)),
  earlier: () => player.move(-1),
  later: () => player.move(1),
  "mark-start": () => player.mark(0),
  "mark-end": () => player.mark(1),
  check: () => load({ view: "checks" }),
};

function select(selected, from = 0, to = cards.length) {
  cards.slice(Math.min(from, to), Math.max(from, to) + 1).forEach((card) => (card.selected = selected));
}

function step(columns, rows, selects) {
  const width = getComputedStyle($("#cards")).gridTemplateColumns.split(" ").length;
  const index = current + columns + rows * width;
  if (index < 0 || index >= cards.length) return;
  if (selects) select(true, current, index);
  moveTo(index);
}

function onTile(event, index) {
  if (event.shiftKey) select(true, current, index);
  else if (event.ctrlKey || event.metaKey || event.target.matches(".tick")) toggle(cards[index]);
  moveTo(index);
}

function draw() {
  document.body.classList.toggle("ready", state.ready);
  [$("#waiting").hidden, $("#desk").hidden] = [state.ready, !state.ready];
  if (!state.title) return;
  document.title = $("#title").textContent = `Label ${state.title}`;
  if (!state.ready) return showProgress(state);
  const saved = `${counted(state.labelled, "label")} saved, ${state.open.toLocaleString("en")} unlabelled`;
  Object.assign($("#saved"), { textContent: saved, title: state.file });
  document.body.dataset.idle = !pending;
  $("#undo").disabled = !undoings.length;
  $("#search").hidden = !state.knows_words;
  $("#nothing").hidden = cards.length > 0 || pending > 0;
  $("#clear").hidden = !chosen().some((card) => card.label);
  showCards(state, view, cards, current);
  showAnswers(state, cards[current], (name) => actOnCards(() => choose(name)));
  player.show(cards[current], cards[current + 1]);
  showClasses(state, open, askForName);
  showQuality(state);
  showExport(state);
}

function askForName(old) {
  const dialog = $("#edit-class");
  const input = dialog.querySelector("input");
  [input.value, dialog.returnValue] = [old, ""];
  dialog.onclose = () => {
    const change = { rename: { old, new: input.value }, remove: { old } }[dialog.returnValue];
    if (change) act(() => editClasses(change));
  };
  dialog.showModal();
  input.select();
}

// A notice from polling lasts as long as its cause, and leaves other warnings alone.
function notify(text, ...offer) {
  if (text || $("#alert span").textContent === notice) warn(text, ...offer);
  notice = text;
}

function showTrouble({ problem, lost, file }) {
  if (problem) return notify(`The model has stopped learning, but your labels are safe: ${problem}`);
  if (!lost) return notify("");
  const putBack = () => act(() => send("undo", { undo: lost[1] }).then(() => load(view)));
  notify(`Another program has removed or set back ${counted(lost[0], "label")} in ${file}.`, "Put them back", putBack);
}

// Another tab, an editor or the model may have changed things.
async function poll() {
  try {
    const before = state;
    const fresh = await ask("state");
    if (state === before) state = fresh;
    if (state.ready && !before.ready) open(view);
    if (state.ready && !before.ready && !state.classes.length) act(OPENERS.n);
    document.body.classList.remove("stopped");
    showTrouble(state);
  } catch (error) {
    document.body.classList.toggle("stopped", error instanceof Stopped);
    notify(error instanceof Stopped ? STOPPED : `Nothing can be saved until this is fixed: ${error.message}`);
  }
  draw();
  pollLater();
}

function pollLater() {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, state.ready && !state.learning && state.export.status !== "running" ? 2000 : 400);
}

const KEYS = {
  Enter: COMMANDS.accept,
  " ": () => toggle(cards[current]),
  Escape: () => (select(false), player.forgetRange()),
  0: () => choose(""),
  a: COMMANDS["select-all"],
  c: COMMANDS.confirm,
  g: COMMANDS.next,
  i: COMMANDS["mark-start"],
  m: COMMANDS.like,
  o: COMMANDS["mark-end"],
  p: player.toggle,
  s: COMMANDS.skip,
  x: COMMANDS.clear,
  z: COMMANDS.undo,
  "[": COMMANDS.earlier,
  "]": COMMANDS.later,
};
// These cannot wait their turn, since the next key may be typed into what they open.
const OPENERS = {
  n: () => $("#new-class input").focus(),
  "/": () => $("#search input").focus(),
  "?": () => $("#keys").showModal(),
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function actionFor(key, selects) {
  if (/^[1-9]$/.test(key)) return () => state.classes[key - 1] && choose(state.classes[key - 1].name);
  return key in ARROWS ? () => step(...ARROWS[key], selects) : KEYS[key];
}

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey));
  if (!state.ready || $("dialog[open]") || isShortcut) return;
  if (event.target.matches("input")) return key === "Escape" && moveTo(current);
  if (event.target.matches("button, video") && (key === "Enter" || key === " ")) return;
  const action = actionFor(key, event.shiftKey);
  if (!OPENERS[key] && !action) return;
  event.preventDefault();
  if (OPENERS[key]) OPENERS[key]();
  else if (!event.repeat || key in ARROWS) actOnCards(action);
});

for (const [name, command] of Object.entries(COMMANDS)) {
  // The second half of a double click would confirm or pass over a page that nobody has seen.
  const isOnce = name === "confirm" || name === "next";
  $(`#${name}`)?.addEventListener("click", (event) => (isOnce && event.detail > 1) || actOnCards(command));
}
for (const tab of document.querySelectorAll("[data-view]")) tab.onclick = () => open({ view: tab.dataset.view });
$("#show-keys").onclick = () => $("#keys").showModal();
$("#allow-tags").onclick = () => $("#tags").showModal();
$("#start-tags").onclick = () =>
  act(async () => {
    await send("tags", {});
    undoings.length = 0;
    moveTo(current);
  });
$("#show-export").onclick = () => $("#export").showModal();
$("#start-export").onclick = () => {
  const kinds = new FormData($("#export form")).getAll("kinds");
  act(() =>
    send("export", { kinds }).catch((error) => {
      $("#export").close(); // it would hide the warning
      throw error;
    }),
  );
};
$("#dismiss").onclick = () => {
  if (state.lost && !state.problem && $("#alert span").textContent === notice) act(() => send("accept", {}));
  warn("");
};
$("#new-class").onsubmit = (event) => {
  event.preventDefault();
  const input = $("#new-class input");
  const name = input.value;
  input.value = "";
  act(() => (name.trim() ? editClasses({ new: name }) : moveTo(current)));
};
$("#search").onsubmit = (event) => {
  event.preventDefault();
  const text = $("#search input").value.trim();
  $("#search input").blur();
  open(text ? { view: "search", text } : { view: "suggested" });
};
poll();
