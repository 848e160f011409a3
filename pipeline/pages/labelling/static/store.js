// The page's copy of what the server says. Nothing here changes a card: it is asked for again.

import { $, ask, clamp, counted, keyOf, Stopped } from "./common.js";

const STOPPED =
  "Label has stopped, and nothing more can be saved. All that was shown as saved is safe. " +
  "Start it again, and open the address that it prints.";

export const store = {
  state: { ready: false },
  pile: null,
  view: null, // as the address has it
  page: { cards: [] },
  card: null, // the one that plays
  selected: new Set(), // cards' keys
  pending: 0,
  draw: null,
};

let queue = Promise.resolve();
let scene = 0; // counts the times that the cards changed under the user's hands, or an action failed
let notice, pollTimer;

export const isTimeline = () => store.view?.view === "timeline";
export const selectedCards = () => store.page.cards.filter((card) => store.selected.has(keyOf(card)));

// Actions run one after another, so that quick keys each meet the card that they were meant for.
export function act(action) {
  store.pending += 1;
  document.body.dataset.idle = false;
  queue = queue
    .then(action)
    .catch(fail)
    .finally(() => {
      store.pending -= 1;
      store.draw();
    });
}

// A key that was pressed before its card came into view, or behind one that failed, would label the wrong video.
export function actOnCards(action) {
  const seen = scene;
  act(() => seen === scene && action());
}

function fail(error) {
  scene += 1;
  document.body.classList.toggle("stopped", error instanceof Stopped);
  warn(error instanceof Stopped ? STOPPED : error.message);
}

export function warn(text, offer, onclick) {
  $("#alert").hidden = !text;
  if ($("#alert span").textContent !== text) $("#alert span").textContent = text;
  Object.assign($("#alert button"), { hidden: !offer, textContent: offer ?? "", onclick });
}

export function say(text, redo) {
  $("#said span").textContent = $("#said").title = text;
  Object.assign($("#redo"), { hidden: !redo, onclick: redo });
}

export async function send(path, body) {
  const { receipt, ...state } = await ask(path, body);
  store.state = state;
  if ($("#alert span").textContent !== notice) warn("");
  if (receipt.message) say(receipt.message);
  pollLater();
  return receipt;
}

export const viewIn = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

export function noteView(method = "replaceState") {
  const hash = `#${new URLSearchParams({ ...store.view, ...(store.card && { card: keyOf(store.card) }) })}`;
  if (hash !== location.hash) history[method](null, "", hash);
}

async function fetchPage(view) {
  const page = await ask(`${view.view === "timeline" ? "timeline" : "cards"}?${new URLSearchParams(view)}`);
  if (page.state.version > store.state.version) store.state = page.state;
  store.page = page;
  store.view = page.list ? { ...view, list: page.list, page: page.page } : view;
}

export const cardOf = (key) => store.page.cards.find((card) => keyOf(card) === key);

export async function load({ card, ...view }, method = "pushState") {
  $("#cards").ariaBusy = true;
  try {
    await fetchPage(view);
  } finally {
    $("#cards").ariaBusy = false;
  }
  scene += 1;
  store.selected.clear();
  store.card = cardOf(card) ?? store.page.cards[0];
  noteView(method);
  moveTo(store.card);
  if (store.card === store.page.cards[0] || isTimeline()) window.scrollTo(0, 0);
}

export const open = (view) => act(() => load(view));

// The same cards as they are now. A label that has changed, on any but the `expected` ones, is news to the user.
export async function refresh(expected = []) {
  const before = new Map(store.page.cards.map((card) => [keyOf(card), String(card.label)]));
  const index = store.page.cards.indexOf(store.card);
  await fetchPage(store.view);
  for (const card of expected) before.delete(keyOf(card));
  const { cards } = store.page;
  for (const card of cards) {
    if ((before.get(keyOf(card)) ?? String(card.label)) === String(card.label)) continue;
    store.selected.delete(keyOf(card));
    scene += 1;
  }
  if (!store.card?.isBetween) {
    store.card = (store.card && cardOf(keyOf(store.card))) ?? cards[clamp(index, 0, cards.length - 1)];
  }
}

export function moveTo(card) {
  store.card = card;
  store.draw();
  if (!document.activeElement.matches("input:not([data-done]), select")) focusCards();
}

export function focusCards() {
  document.activeElement.blur();
  $(".tile.current")?.focus();
}

// A notice from polling lasts as long as its cause, and leaves other warnings alone.
function notify(text, ...offer) {
  if (text ? text !== notice || $("#alert").hidden : $("#alert span").textContent === notice) warn(text, ...offer);
  notice = text;
}

function showTrouble({ problem, lost, file }) {
  if (problem) return notify(`The model has stopped learning, but your labels are safe: ${problem}`);
  if (!lost) return notify("");
  const putBack = () => act(() => send("undo", { step: store.state.lost?.[1] ?? lost[1] }).then(() => refresh()));
  notify(`Another program has removed or set back ${counted(lost[0], "label")} in ${file}.`, "Put them back", putBack);
}

export function dismiss() {
  const { lost, problem } = store.state;
  if (lost && !problem && $("#alert span").textContent === notice) act(() => send("accept", {}));
  warn("");
}

const isBehind = (shown, { version, model }) => shown.version !== version || (isTimeline() && shown.model !== model);

// Another tab, an editor or the model may have changed things.
export async function poll() {
  try {
    const before = store.state;
    const fresh = await ask("state");
    if (store.state === before) store.state = fresh;
    if (store.view && !store.pending && isBehind(store.page.state, fresh)) act(() => refresh());
    document.body.classList.remove("stopped");
    showTrouble(store.state);
  } catch (error) {
    document.body.classList.toggle("stopped", error instanceof Stopped);
    notify(error instanceof Stopped ? STOPPED : `Nothing can be saved until this is fixed: ${error.message}`);
  }
  store.draw();
  pollLater();
}

function pollLater() {
  const { ready, learning, export: exporting } = store.state;
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, ready && !learning && exporting.status !== "running" ? 1500 : 400);
}
