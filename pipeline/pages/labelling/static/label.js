// The cards and the keys. A card shows a label only once the server has said that it is on disk.

import { $, Stopped, address, ask, clock, counted, element, target } from "./common.js";
import { player } from "./player.js";
import { colourOf, keyChip, showClasses, showExport, showProgress, showQuality } from "./summary.js";

const PAGE = 24;
let state = { ready: false };
let view = { view: "suggested" };
let cards = [];
let current = 0;
let pending = 0;
let queue = Promise.resolve();
let dismissedLoss;
const undoings = [];

// The heading and its note; and what to say when there are no cards.
const VIEWS = {
  suggested: () => [
    state.labelled ? "Most worth labelling" : "A varied sample of the pile",
    state.classes.length ? "Press a class's number, or 0 for none of these." : "First add a class for each kind of video that you want to find.",
    "Nothing is left to suggest",
    "Every video is labelled or skipped. Train and export when you are ready.",
  ],
  checks: () => ["Spot checks", "These were drawn at random. Label them all, for a fair figure.", "Nothing to check yet", "Label some more videos first."],
  finds: () => [`Found for ${view.name}`, "The surest come first. Correct those that are wrong, and confirm the rest.", "No more finds", "Label more suggested videos, and more may turn up."],
  like: () => [`Like ${view.title}`, "Unlabelled videos, the most alike first.", "No other videos", "Every other video is labelled."],
  search: () => [`“${view.text}”`, "Unlabelled videos, the best match first.", "No videos", "Every video is labelled."],
  labelled: () => [view.name === undefined ? "Your labels" : `Labelled ${view.name || "none of these"}`, "The latest first.", "No labels here", "Start with the suggested videos."],
  doubts: () => ["Doubtful labels", "Your other labels suggest another class for these. Enter accepts the suggestion.", "No doubts", "Your labels agree with each other."],
};

// Actions run one after another, so that keys pressed in quick succession each meet the card that they were meant for.
function act(action) {
  pending += 1;
  document.body.dataset.idle = false;
  queue = queue.then(action).catch(fail).finally(() => {
    pending -= 1;
    draw();
  });
}

function fail(error) {
  document.body.classList.toggle("stopped", error instanceof Stopped);
  const stopped = "Label has stopped, and nothing more can be saved. All that was shown as saved is safe. Start it again, and open the address that it prints.";
  warn(error instanceof Stopped ? stopped : error.message);
}

function warn(text, offer, onclick) {
  $("#alert").hidden = !text;
  if ($("#alert span").textContent !== text) $("#alert span").textContent = text;
  Object.assign($("#alert button"), { hidden: !offer, textContent: offer ?? "", onclick });
}

async function send(path, body) {
  state = await ask(path, body);
  warn("");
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

function show(shownView, shownCards, place, takesFocus = true) {
  [view, cards] = [shownView, shownCards];
  $("#cards").replaceChildren(...cards.map(tile));
  moveTo(place, takesFocus);
}

const open = (wanted) => act(() => load(wanted));
const isDone = (card) => card.label || card.skipped;
const isOffer = () => view.view === "suggested" || view.view === "checks";
const chosen = () => (cards.some((card) => card.selected) ? cards.filter((card) => card.selected) : cards.slice(current, current + 1));

function moveTo(place, takesFocus = true) {
  current = Math.max(0, Math.min(place, cards.length - 1));
  draw();
  if (takesFocus) $("#cards").children[current]?.focus();
}

async function next() {
  if (isOffer()) {
    const rest = cards.filter((card) => !isDone(card));
    if (rest.length) await skip(rest);
    return load({ view: "suggested" });
  }
  // Lists of unlabelled videos lose those that were labelled meanwhile.
  const staying = ["labelled", "doubts"].includes(view.view) ? cards : cards.filter((card) => !card.label);
  return load({ ...view, offset: (view.offset ?? 0) + staying.length });
}

async function advance() {
  const after = cards.findIndex((card, place) => place > current && !isDone(card));
  const place = after < 0 ? cards.findIndex((card) => !isDone(card)) : after;
  if (place >= 0) moveTo(place);
  else if (["labelled", "doubts"].includes(view.view)) moveTo(current + 1);
  else await next();
}

// Undoing also returns to the cards that were on view.
function remember(changed, revert) {
  const [before, place] = [changed.map((card) => ({ ...card, selected: false })), [view, cards, current]];
  undoings.push(async () => {
    await revert();
    changed.forEach((card, index) => Object.assign(card, before[index]));
    show(...place);
  });
}

// `namesOf` gives a card's new classes: none of them with [], and no label at all with null.
async function give(changed, namesOf, moves = true) {
  if (!changed.length) return;
  const range = changed.length === 1 && changed[0] === cards[current] ? player.range : null;
  const labels = changed.map((card) => ({ ...target(card, range ?? card.span), names: namesOf(card), check: card.check }));
  // A range that is moved must not keep its label at the old times.
  const vacated = range && changed[0].span && changed[0].label ? [{ ...target(changed[0]), names: null }] : [];
  const undo = await send("labels", { labels: [...vacated, ...labels] });
  remember(changed, () => send("undo", { undo }));
  changed.forEach((card, index) => Object.assign(card, { label: labels[index].names, span: range ?? card.span, skipped: false, selected: card.selected && !moves }));
  player.forgetRange();
  if (moves) await advance();
}

function choose(name) {
  if (!name) return give(chosen(), () => []);
  if (!state.has_tags) return give(chosen(), () => [name]);
  const allHaveIt = chosen().every((card) => card.label?.includes(name));
  const without = (card) => (card.label ?? []).filter((own) => own !== name);
  return give(chosen(), (card) => (!allHaveIt ? [...without(card), name] : without(card).length ? without(card) : null), false);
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
  undo: () => undoings.length && undoings.at(-1)().then(() => undoings.pop()),
  like: () => cards.length && load({ view: "like", ...target(cards[current]), title: cards[current].name }),
  confirm: () => view.view === "finds" && give(cards.filter((card) => !isDone(card)), (card) => card.guess),
  next,
  "select-all": () => select(!cards.every((card) => card.selected)),
  earlier: () => player.move(-1),
  later: () => player.move(1),
  "mark-start": () => player.mark(0),
  "mark-end": () => player.mark(1),
  check: () => load({ view: "checks" }),
  "allow-tags": async () => {
    await send("tags", {});
    undoings.length = 0;
  },
};

function select(selected, from = 0, to = cards.length) {
  cards.slice(Math.min(from, to), Math.max(from, to) + 1).forEach((card) => (card.selected = selected));
}

function step(columns, rows, selects) {
  const width = getComputedStyle($("#cards")).gridTemplateColumns.split(" ").length;
  const place = current + columns + rows * width;
  if (place < 0 || place >= cards.length) return;
  if (selects) select(true, current, place);
  moveTo(place);
}

function tile(card, place) {
  const picture = element("img", { src: address("thumbnail", card), alt: "", draggable: false });
  const parts = ["tick", "time", "says", "says rival"].map((className) => element("span", { className }));
  const onclick = (event) =>
    act(() => {
      if (event.shiftKey) select(true, current, place);
      else if (event.ctrlKey || event.metaKey || event.target === parts[0]) card.selected = !card.selected;
      moveTo(place);
    });
  return element("div", { className: "tile", role: "option", title: card.name, onclick }, picture, ...parts);
}

function drawTile(node, card, isCurrent) {
  const listed = (names) => names.join(", ") || "None of these";
  const guess = card.guess && `${listed(card.guess)}?`;
  const given = card.label && `✓ ${listed(card.label)}`;
  const rival = node.querySelector(".rival");
  rival.hidden = !(view.view === "doubts" && given && guess && listed(card.label) !== listed(card.guess));
  rival.replaceChildren(element("span", { className: "name" }, `or ${guess}`));
  const text = given || (card.skipped ? "Skipped" : card.check ? "Spot check" : (guess ?? "No label"));
  const says = node.querySelector(".says");
  says.className = `says ${card.label ? `given ${colourOf(state, card.label[0])}` : ""}`;
  says.replaceChildren(element("span", { className: "name" }, text));
  node.querySelector(".time").textContent = card.span ? card.span.map((time) => clock(time)).join("–") : clock(card.seconds);
  node.classList.toggle("current", isCurrent);
  node.classList.toggle("skipped", Boolean(card.skipped));
  Object.assign(node, { tabIndex: isCurrent ? 0 : -1, ariaSelected: Boolean(card.selected), ariaLabel: `${card.name}: ${text}` });
}

function drawAnswers() {
  const names = [...state.classes.map((own) => own.name), ""];
  const box = $("#answers");
  if (box.dataset.names !== JSON.stringify(names)) {
    box.dataset.names = JSON.stringify(names);
    const button = (name, place) =>
      element("button", { className: colourOf(state, name), onclick: () => act(() => choose(name)) }, keyChip(name ? place : -1), element("span", { className: "name" }, name || "None of these"));
    box.replaceChildren(...names.map(button));
  }
  const label = cards[current]?.label;
  names.forEach((name, place) => Object.assign(box.children[place], { disabled: !cards.length, ariaPressed: Boolean(name ? label?.includes(name) : label?.length === 0) }));
  $("#like").disabled = $("#skip").disabled = !cards.length;
  $("#clear").hidden = !chosen().some((card) => card.label);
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
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaCurrent = tab.dataset.view === view.view ? "page" : null;
  const texts = VIEWS[view.view]();
  ["#heading h2", "#heading p", "#nothing h2", "#nothing p"].forEach((selector, place) => ($(selector).textContent = texts[place]));
  $("#nothing").hidden = cards.length > 0 || pending > 0;
  $("#actions").hidden = $("#heading p").hidden = !cards.length;
  cards.forEach((card, place) => drawTile($("#cards").children[place], card, place === current));
  const [selected, unconfirmed] = [cards.filter((card) => card.selected).length, cards.filter((card) => !isDone(card)).length];
  $("#selection").textContent = selected ? `${selected} selected: a class goes to all of them` : "";
  $("#next").hidden = !isOffer() && cards.length < PAGE;
  $("#confirm").hidden = view.view !== "finds" || !unconfirmed;
  $("#confirm").replaceChildren(`Confirm ${unconfirmed} `, element("kbd", {}, "C"));
  drawAnswers();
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

// Another tab, an editor or the model may have changed things.
async function poll() {
  try {
    const before = state;
    const fresh = await ask("state");
    if (state === before) state = fresh;
    if (state.ready && !before.ready) open(view);
    if (state.ready && !before.ready && !state.classes.length) act(() => $("#new-class input").focus());
    if (poll.failed) warn("");
    document.body.classList.remove("stopped");
    poll.failed = Boolean(state.problem);
    if (state.problem) warn(`The model has stopped learning, but your labels are safe: ${state.problem}`);
    else if (state.lost && state.lost[1] !== dismissedLoss) {
      const [count, undo] = state.lost;
      warn(`Another program has removed ${counted(count, "label")} from ${state.file}.`, "Put them back", () => act(() => send("undo", { undo })));
    }
  } catch (error) {
    poll.failed = true;
    fail(error);
  }
  draw();
  setTimeout(poll, state.ready && !state.learning && state.export.status !== "running" ? 2000 : 400);
}

const KEYS = { Enter: "accept", s: "skip", x: "clear", z: "undo", m: "like", c: "confirm", g: "next", a: "select-all", "[": "earlier", "]": "later", i: "mark-start", o: "mark-end" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function actionFor({ key, shiftKey }) {
  if (/^\d$/.test(key)) return () => (key === "0" ? choose("") : state.classes[key - 1] && choose(state.classes[key - 1].name));
  if (key in ARROWS) return () => step(...ARROWS[key], shiftKey);
  const others = {
    " ": () => cards.length && (cards[current].selected = !cards[current].selected),
    Escape: () => (select(false), player.forgetRange()),
    p: player.toggle,
  };
  const own = key.length === 1 ? key.toLowerCase() : key;
  return others[own] ?? COMMANDS[KEYS[own]];
}

document.addEventListener("keydown", (event) => {
  const { key, target: focused } = event;
  if (!state.ready || $("dialog[open]") || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (focused.matches("input")) return key === "Escape" && moveTo(current);
  if (focused.matches("button, video") && (key === "Enter" || key === " ")) return;
  const atOnce = { n: () => $("#new-class input").focus(), "/": () => $("#search input").focus(), "?": () => $("#keys").showModal() }[key];
  const action = actionFor(event);
  if (!atOnce && !action) return;
  event.preventDefault();
  if (atOnce) atOnce();
  else if (!event.repeat || key in ARROWS) act(action);
});

for (const [name, command] of Object.entries(COMMANDS)) $(`#${name}`)?.addEventListener("click", () => act(command));
for (const tab of document.querySelectorAll("[data-view]")) tab.onclick = () => open({ view: tab.dataset.view });
$("#show-keys").onclick = () => $("#keys").showModal();
$("#show-export").onclick = () => $("#export").showModal();
$("#start-export").onclick = () => act(() => send("export", { kinds: new FormData($("#export form")).getAll("kinds") }));
$("#dismiss").onclick = () => {
  dismissedLoss = state.lost?.[1];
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
