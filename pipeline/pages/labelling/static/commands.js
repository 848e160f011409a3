// What the keys and buttons do to cards.

import { counted, keyOf, spanOf, target } from "./common.js";
import { player } from "./player.js";
import { act, cardOf, isTimeline, load, moveTo, refresh, say, selectedCards, send, store, viewIn } from "./store.js";

export const isOffer = () => ["suggested", "checks"].includes(store.view.view);
export const hasNext = () => (isOffer() ? store.page.cards.length > 0 : store.page.left > 0);
const listsLabels = () => ["labelled", "doubts"].includes(store.view.view);
const isDone = (card) => Boolean(card.label || card.skipped || card.ranges);
const context = () => ({ list: store.view.list, view: location.hash });

export const playing = () => (store.card ? [store.card] : []);
export const chosen = () => (selectedCards().length ? selectedCards() : playing());

// Those that nobody has answered yet: a command for many must not overwrite a correction.
const untouched = () => store.page.cards.filter((card) => (listsLabels() ? !card.changed : !isDone(card)));

export function confirmable() {
  if (!["finds", "results"].includes(store.view.view)) return [];
  return (selectedCards().length ? selectedCards() : untouched()).filter((card) => card.guess && !card.label);
}

export function turnPage(by) {
  const page = store.view.page + by;
  return (by < 0 ? page >= 0 : hasNext()) && load({ ...store.view, page });
}

async function advance() {
  const { cards } = store.page;
  const later = cards.slice(cards.indexOf(store.card) + 1);
  if (listsLabels()) return moveTo(later[0] ?? store.card);
  const waiting = (isTimeline() ? later : [...later, ...cards]).find((card) => !isDone(card));
  if (waiting || isTimeline() || !hasNext()) moveTo(waiting ?? store.card);
  else await turnPage(1);
}

const rangeIn = (cards) => (cards.length === 1 && cards[0] === store.card ? player.range : null);

// `namesOf` gives a card's new classes: none of them with [], and no label at all with null.
export async function give(cards, namesOf, moves = true) {
  if (!cards.length) return;
  const range = rangeIn(cards);
  if (cards[0].isBetween && !range) throw new Error("Mark a range first, with Start here and End here.");
  const labels = cards.map((card) => ({ ...target(card), seen: card.label, names: namesOf(card), range }));
  const { kept } = await send("labels", { labels, ...context() });
  if (moves) for (const card of cards) store.selected.delete(keyOf(card));
  await refresh(cards);
  if (kept) {
    const [what, it] = kept > 1 ? [`${counted(kept, "clip")} were`, "them"] : ["A clip was", "it"];
    throw new Error(`${what} labelled elsewhere meanwhile, and left so. Answer again to change ${it}.`);
  }
  // The video plays on after a range, since it may hold another.
  if (range) moveTo(player.adopt(cardOf(keyOf(cards[0], range)) ?? store.card));
  else if (moves) await advance();
  else moveTo(store.card);
}

export function choose(name, cards) {
  if (!name || !store.state.has_tags) return give(cards, () => (name ? [name] : []));
  const range = rangeIn(cards);
  const keepsTags = (card) => !range || (card.span && range[0] < card.span[1] && card.span[0] < range[1]);
  const removes = !range && cards.every((card) => card.label?.includes(name));
  const toggled = (card) => {
    const others = ((keepsTags(card) && card.label) || []).filter((other) => other !== name);
    if (!removes) return [...others, name];
    return others.length ? others : null;
  };
  return give(cards, toggled, false);
}

export function accept() {
  if (rangeIn(chosen())) {
    const names = store.card.label ?? store.card.guess;
    if (!names) throw new Error("Choose a class for this range, or press Esc to drop it.");
    return give(playing(), () => names);
  }
  const guessed = chosen().filter((card) => card.guess && (!card.label || store.view.view === "doubts"));
  return guessed.length ? give(guessed, (card) => card.guess) : store.card && advance();
}

export async function skip(cards) {
  if (!cards.length || cards[0].isBetween) return;
  const skipped = !cards.every((card) => card.skipped);
  await send("skip", { cards: cards.map((card) => target(card)), skipped, ...context() });
  for (const card of cards) store.selected.delete(keyOf(card));
  await refresh();
  if (skipped) await advance();
}

export function unlabel(cards) {
  player.range = null;
  const labelled = cards.filter((card) => card.label);
  return give(labelled, () => null, false);
}

// It returns to the cards on which the step was taken.
export async function undo(step = store.state.last_step?.[0], isRedo = false) {
  if (!step) return;
  const receipt = await send("undo", { step });
  const view = viewIn(receipt.view);
  player.range = null;
  if (view.view) await load(view, view.list === store.view.list ? "replaceState" : "pushState");
  else await refresh();
  if (!isRedo) say(receipt.message, () => act(() => undo(receipt.step, true)));
}

export function select(cards, isSelected = true) {
  for (const card of cards) store.selected[isSelected ? "add" : "delete"](keyOf(card));
}

export function selectAll() {
  const had = selectedCards().length;
  store.selected.clear();
  if (!isTimeline() && had !== untouched().length) select(untouched());
}

export function selectUpTo(card) {
  const [from, to] = [store.card, card].map((end) => store.page.cards.indexOf(end)).sort((a, b) => a - b);
  select(store.page.cards.slice(from, to + 1));
}

export const toggle = (card) => card && !isTimeline() && select([card], !store.selected.has(keyOf(card)));

export async function showTimeline() {
  const { card } = store;
  if (!card || isTimeline()) return;
  await load({ view: "timeline", id: card.id, ...(card.seconds < 60 && { day: true }), card: keyOf(card) });
  const [start] = spanOf(card);
  const nearest = store.page.cards.find((other) => other.id === card.id && spanOf(other)[1] > start);
  moveTo(cardOf(keyOf(card)) ?? nearest ?? store.card);
}
