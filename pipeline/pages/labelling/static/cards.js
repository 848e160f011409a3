// Draws the cards, the words around them, and the buttons that label them.

import { $, address, clock, element } from "./common.js";
import { colourOf, keyChip } from "./summary.js";

const PAGE = 24;
const NONE = "None of these";

export const isDone = (card) => card.label || card.skipped;
export const isOffer = (view) => view.view === "suggested" || view.view === "checks";

// The heading and its note; and what to say when there are no cards.
const VIEWS = {
  suggested: (view, state) => [
    state.labelled ? "Most worth labelling" : "A varied sample of the pile",
    hint(state),
    "Nothing is left to suggest",
    "Every video is labelled, skipped or blank. Train and export when you are ready.",
  ],
  checks: () => [
    "Spot checks",
    "These were drawn at random. Label them all, for a fair figure.",
    "Nothing to check yet",
    "Label some more videos first.",
  ],
  finds: ({ name }) => [
    `Found for ${name}`,
    "The surest come first. Correct those that are wrong, and confirm the rest.",
    "No more finds",
    "Label more suggested videos, and more may turn up.",
  ],
  like: ({ title }) => [
    `Like ${title}`,
    "Unlabelled videos, the most alike first.",
    "No other videos",
    "There are no more unlabelled ones.",
  ],
  search: ({ text }) => [
    `“${text}”`,
    "Unlabelled videos, the best match first.",
    "No videos",
    "There are no more unlabelled ones.",
  ],
  labelled: ({ name, offset }) => [
    name === undefined ? "Your labels" : `Labelled ${name || "none of these"}`,
    "The latest first.",
    offset ? "No more labels" : "No labels here",
    "Go on with the suggested videos.",
  ],
  doubts: () => [
    "Doubtful labels",
    "Other labels suggest another class for these. Enter accepts it; giving the same class again keeps yours.",
    "No doubts",
    "Your labels agree with each other.",
  ],
};

function hint(state) {
  if (!state.classes.length) return "First add a class for each kind of video that you want to find.";
  if (state.has_tags) return "Press the number of each tag and then Enter, or 0 for none of these.";
  return "Press a class's number, or 0 for none of these.";
}

const nameTag = (text) => element("span", { className: "name" }, text);
const listed = (names) => names.join(", ") || NONE;

export function tile(card, onclick) {
  const picture = element("img", { src: address("thumbnail", card), alt: "", draggable: false });
  const parts = ["tick", "time", "says", "says rival"].map((className) => element("span", { className }));
  return element("div", { className: "tile", role: "option", title: card.name, onclick }, picture, ...parts);
}

function caption(card) {
  if (card.label) return `✓ ${listed(card.label)}`;
  if (card.skipped) return "Skipped";
  if (card.check) return "Spot check";
  return card.guess ? `${listed(card.guess)}?` : "No label";
}

function drawTile(node, card, state, view, isCurrent) {
  const [time, says, rival] = [".time", ".says", ".rival"].map((selector) => node.querySelector(selector));
  time.textContent = card.span ? card.span.map((seconds) => clock(seconds)).join("–") : clock(card.seconds);
  says.className = `says ${card.label ? `given ${colourOf(state, card.label[0])}` : ""}`;
  says.replaceChildren(nameTag(caption(card)));
  rival.hidden = !(view.view === "doubts" && card.label && listed(card.label) !== listed(card.guess));
  if (!rival.hidden) rival.replaceChildren(nameTag(`or ${listed(card.guess)}?`));
  node.classList.toggle("current", isCurrent);
  node.classList.toggle("skipped", Boolean(card.skipped));
  node.tabIndex = isCurrent ? 0 : -1;
  node.ariaSelected = Boolean(card.selected);
  node.ariaLabel = `${card.name}: ${caption(card)}`;
}

export function showCards(state, view, cards, current) {
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.ariaCurrent = tab.dataset.view === view.view ? "page" : null;
  }
  const selectors = ["#heading h2", "#heading p", "#nothing h2", "#nothing p"];
  VIEWS[view.view](view, state).forEach((text, index) => ($(selectors[index]).textContent = text));
  $("#actions").hidden = $("#heading p").hidden = !cards.length;
  cards.forEach((card, index) => drawTile($("#cards").children[index], card, state, view, index === current));
  const selected = cards.filter((card) => card.selected).length;
  const unconfirmed = cards.filter((card) => !isDone(card)).length;
  $("#selection").textContent = selected ? `${selected} selected: a class goes to all of them` : "";
  $("#next").hidden = !isOffer(view) && cards.length < PAGE;
  $("#confirm").hidden = view.view !== "finds" || !unconfirmed;
  $("#confirm span").textContent = `Confirm ${unconfirmed}`;
}

export function showAnswers(state, card, choose) {
  const names = [...state.classes.map((entry) => entry.name), ""];
  const box = $("#answers");
  if (box.dataset.names !== JSON.stringify(names)) {
    box.dataset.names = JSON.stringify(names);
    const button = (name, index) => {
      const properties = { className: colourOf(state, name), onclick: () => choose(name) };
      return element("button", properties, keyChip(name ? index : -1), nameTag(name || NONE));
    };
    box.replaceChildren(...names.map(button));
  }
  names.forEach((name, index) => {
    const isGiven = name ? card?.label?.includes(name) : card?.label?.length === 0;
    Object.assign(box.children[index], { disabled: !card, ariaPressed: Boolean(isGiven) });
  });
  $("#like").disabled = $("#skip").disabled = !card;
}
