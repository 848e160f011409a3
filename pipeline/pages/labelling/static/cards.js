// Draws the cards, and the words and filters around them.

import { allNames, colourOf, NONE, nameTag } from "./classes.js";
import { confirmable, hasNext, isOffer } from "./commands.js";
import { $, address, clock, counted, element, figure, fill, keyOf } from "./common.js";
import { isTimeline, open, selectedCards, store } from "./store.js";

const ANY = ",any"; // no class has a comma
const ALL_DONE = ["Nothing is left here", "Choose another list, or export."];

// The heading and its note; and what to say when there are no cards.
const VIEWS = {
  suggested: () => [
    store.state.labelled ? "Most worth labelling" : "A varied sample of the pile",
    hint(),
    "Nothing is left to suggest",
    "Export when you are ready, or open Suggested again for any that you passed over.",
  ],
  checks: () => ["Spot checks", "These were drawn at random. Label them all, for a fair figure.", ...ALL_DONE],
  finds: ({ name }) => [
    `Found for ${name}`,
    "The surest come first. Correct those that are wrong, and confirm the rest.",
    "No finds",
    "Label more suggested videos, and more may turn up.",
  ],
  rest: () => ["Near misses", "Clips that were found for no class, the closest first.", ...ALL_DONE],
  results: () => [
    `Results in ${store.pile.results}`,
    store.page.cards.some((card) => card.guess)
      ? "Correct those that are wrong, and confirm the rest. Only your answers become labels."
      : hint(),
    ...ALL_DONE,
  ],
  topic: () => [
    "Its least typical clips come first",
    "Skip those that do not belong with the typical ones above, or give them another answer. Then label the rest at once.",
    "Nothing is left here",
    "Choose another topic or list.",
  ],
  like: () => [`Like ${store.page.example}`, "Unlabelled clips, the most alike first.", ...ALL_DONE],
  search: ({ text }) => [text ? `“${text}”` : "All videos", searchNote(text), "Nothing matches", searchHint(text)],
  labelled: ({ name }) => [
    name === undefined ? "Your labels" : `Labelled ${name || "none of these"}`,
    "The latest first.",
    "No labels here",
    "Go on with the suggested videos.",
  ],
  doubts: () => [
    "Doubtful labels",
    "Other labels suggest another class for these. Enter accepts it; giving the same class again keeps yours.",
    "No doubts",
    "Your labels agree with each other.",
  ],
  skipped: () => ["Skipped", "These are not suggested. Label them, or take them back.", ...ALL_DONE],
  timeline: () => [
    [store.page.day, store.page.videos[1] ? counted(store.page.videos.length, "video") : store.page.videos[0].name]
      .filter(Boolean)
      .join(" · "),
    "Click to play, scroll to zoom, and drag the ends of the chosen range.",
    "",
    "",
  ],
};

function hint() {
  if (!store.state.classes.length) return "First add a class for each kind of video that you want to find.";
  if (store.state.has_tags) return "Press the number of each tag and then Enter, or 0 for none of these.";
  return "Press a class's number, or 0 for none of these.";
}

function searchNote(text) {
  if (store.page.fits_poorly)
    return "Nothing here fits these words well. These are only the nearest, and may be unrelated.";
  const { knows_speech, knows_words } = store.pile;
  const later = [knows_speech && "clips that say the words", knows_words && "unlabelled clips that the words describe"];
  return `${["By name", ...(text ? later.filter(Boolean) : [])].join(", and then ")}.`;
}

function searchHint(text) {
  if (!text) return "No video passes these filters.";
  const unheard = store.pile.knows_speech ? "Nobody was heard to say these words. " : "";
  if (store.pile.knows_words) return `${unheard}No name has these words, and no unlabelled clip looks like them.`;
  return `${unheard}No video's name has these words. To search by what videos show, start Label with --config pretrained.`;
}

const listed = (names) => names.join(", ") || NONE;

function tile(card) {
  const picture = element("img", { src: address("thumbnail", card), alt: "", draggable: false });
  const time = card.span ? card.span.map((seconds) => clock(seconds)).join("–") : clock(card.seconds);
  const part = (className, ...children) => element("span", { className }, ...children);
  const file = part("file", element("bdi", {}, card.name));
  const parts = [part("tick"), part("time", time), file, part("says"), part("says rival")];
  if (card.said) parts.push(element("q", { dir: "auto" }, card.said));
  return element("div", { className: "tile", role: "option", title: card.name }, picture, ...parts);
}

export function caption(card) {
  if (card.label) return `✓ ${listed(card.label)}`;
  if (card.ranges) return `${counted(card.ranges, "range")} labelled`;
  if (card.skipped) return "Skipped";
  if (card.check) return "Spot check";
  return card.guess ? `${listed(card.guess)}?` : "No label";
}

export function rivalOf({ label, guess }) {
  const isDoubted = store.view.view === "doubts" && label && guess && `${label}` !== `${guess}`;
  return isDoubted ? `or ${listed(guess)}?` : "";
}

function drawTile(node, card) {
  const [says, rival] = node.querySelectorAll(".says");
  says.className = `says ${card.label ? `given ${colourOf(card.label[0])}` : ""}`;
  fill(says, caption(card), () => [nameTag(caption(card))]);
  rival.hidden = !rivalOf(card);
  rival.replaceChildren(nameTag(rivalOf(card)));
  node.classList.toggle("current", card === store.card);
  node.classList.toggle("skipped", card.skipped && !card.label);
  node.tabIndex = card === store.card ? 0 : -1;
  node.ariaSelected = store.selected.has(keyOf(card));
  node.ariaLabel = `${card.name}: ${caption(card)}`;
}

export function drawCards() {
  const { view, page, state, pile } = store;
  const cards = isTimeline() ? [] : page.cards;
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.ariaCurrent = tab.dataset.view === view.view ? "page" : null;
  }
  $("[data-view=results]").hidden = !pile.results;
  $("[data-view=skipped]").hidden = !state.skipped && view.view !== "skipped";
  $("#doubt-count").textContent = state.doubts || "";
  const texts = VIEWS[view.view](view);
  for (const [index, selector] of ["#heading h2", "#heading p", "#nothing h2", "#nothing p"].entries()) {
    $(selector).textContent = texts[index];
  }
  $("#heading p").className = page.fits_poorly ? "caution" : "note";
  $("#heading p").hidden = !page.cards.length;
  $("#nothing").hidden = page.cards.length > 0;
  $("#cards").classList.toggle("wide", pile.has_subjects);
  const names = cards.map((card) => [keyOf(card), card.name, card.said]);
  fill($("#cards"), names, () => cards.map(tile));
  for (const [index, card] of cards.entries()) drawTile($("#cards").children[index], card);
  drawPaging();
  drawFilters();
}

function drawPaging() {
  const { cards, before, left, total, page } = store.page;
  $("#paging").hidden = isTimeline();
  if (isTimeline()) return;
  const position = `${figure(before + 1)} to ${figure(total - left)} of ${figure(total)}`;
  $("#position").textContent = cards.length && !isOffer() ? position : "";
  $("#select-all").hidden = !cards.length;
  [$("#previous").disabled, $("#next").disabled] = [!page, !hasNext()];
  $("#confirm").hidden = !confirmable().length;
  $("#confirm span").textContent = `Confirm ${confirmable().length}${selectedCards().length ? " selected" : ""}`;
}

function drawFilters() {
  const { view, pile } = store;
  const { name, folder, since, until } = $("#filters").elements;
  const option = (value, text) => element("option", { value }, text);
  const searched = ["Search names", pile.knows_speech && "speech", pile.knows_words && "scenes"];
  $("#search input").placeholder = searched.filter(Boolean).join(" or ");
  $("#filters").hidden = !["search", "results"].includes(view.view);
  fill(name, allNames(), () => [option(ANY, "Any class"), ...allNames().map((each) => option(each, each || NONE))]);
  fill(folder, 0, () => [option("", "Any folder"), ...pile.folders.map((each) => option(each, each))]);
  folder.hidden = view.view !== "search" || !pile.folders.length;
  for (const day of [since, until]) {
    day.parentElement.hidden = view.view !== "search" || !pile.days.length;
    if (!day.min && pile.days.length) [day.min, day.max] = pile.days;
  }
  for (const field of [name, folder, since, until, $("#search input")]) {
    const isBeingSet = field === document.activeElement || store.pending;
    if (!isBeingSet) field.value = view[field.name] ?? (field === name ? ANY : "");
  }
}

function search(view) {
  const fields = [...($("#filters").hidden ? [] : new FormData($("#filters"))), ...new FormData($("#search"))];
  const given = fields.filter(([key, value]) => (key === "name" ? value !== ANY : value.trim()));
  open({ view, ...Object.fromEntries(given) });
}

$("#filters").onchange = () => search(store.view.view);
$("#search").onsubmit = (event) => {
  event.preventDefault();
  search("search");
  $("#search input").blur();
};
