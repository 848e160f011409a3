// Everything around the cards: the classes, how good the model is, and the export.

import { $, element } from "./common.js";

const SETTLED = 0.05; // the share of the finds that ten more labels may still change
const FEWEST_CHECKS = 5;
const STAGES = {
  Scan: "Listing the videos",
  Measure: "Measuring the videos",
  Extract: "Reading the videos",
  Codebook: "Learning what they are made of",
  Quantise: "Comparing the videos",
  "Cut clips": "Cutting clips",
};
const percent = (share) => `${Math.round(100 * share)}%`;

export const colourOf = (state, name) => {
  const index = state.classes.findIndex((entry) => entry.name === name);
  return index < 0 ? "c9" : `c${index % 9}`;
};

export function keyChip(index) {
  return element("span", { className: "key", ariaHidden: true }, index < 9 ? `${index + 1}` : "");
}

export function showProgress(state) {
  const [stage, share] = state.progress;
  $("#waiting h2").textContent = STAGES[stage] ?? "Getting ready";
  if (share > 0 && share < 1) $("#waiting progress").value = share;
  else $("#waiting progress").removeAttribute("value");
}

// Rows are kept and refilled, so that a refresh does not take the keyboard's focus away.
export function showClasses(state, open, edit) {
  const list = $("#classes");
  const rows = [...state.classes, { name: "", labelled: state.none }];
  const names = JSON.stringify(rows.map((row) => row.name));
  if (list.dataset.names !== names) {
    list.dataset.names = names;
    list.replaceChildren(...rows.map(({ name }, index) => classRow(state, name, index, open, edit)));
    $("#class-names").replaceChildren(...state.classes.map(({ name }) => element("option", { value: name })));
  }
  rows.forEach((row, index) => {
    const [labelled, found] = list.children[index].querySelectorAll(".counts button");
    showCount(labelled, row.labelled, "labelled");
    if (found) showCount(found, row.found, "found");
  });
  $("#allow-tags").hidden = state.has_tags;
  $("#doubt-count").textContent = state.doubts || "";
}

function showCount(button, number, word) {
  Object.assign(button, { textContent: `${number.toLocaleString("en")} ${word}`, disabled: !number });
}

function classRow(state, name, index, open, edit) {
  const link = (onclick, text = "", ariaLabel = null) =>
    element("button", { className: "link", onclick, ariaLabel }, text);
  const counts = element("span", { className: "counts" }, link(() => open({ view: "labelled", name })));
  if (name) counts.append(link(() => open({ view: "finds", name })));
  return element(
    "li",
    { className: colourOf(state, name) },
    keyChip(name ? index : -1),
    element("span", { className: "name", title: name }, name || "None of these"),
    name ? link(() => edit(name), "Edit", `Edit ${name}`) : element("span"),
    counts,
  );
}

// Each figure is a headline and what it means.
function findsFigure(finds) {
  if (!(finds?.checked >= FEWEST_CHECKS)) {
    const needed = `This needs ${FEWEST_CHECKS} checked finds${finds ? `, and has ${finds.checked}` : ""}.`;
    return ["Not known yet.", `Random spot checks will come among the suggestions, as a fair test. ${needed}`];
  }
  const [low, high] = finds.interval.map(percent);
  const meaning = `in spot checks. That suggests ${low} to ${high} of all finds.`;
  return [`${finds.right} of ${finds.checked} finds were right`, meaning];
}

function restFigure(rest) {
  if (!(rest?.checked >= FEWEST_CHECKS)) return [];
  const [high, low] = rest.interval.map((share) => percent(1 - share));
  const meaning = `So ${low} to ${high} of the rest may belong to a class.`;
  return [`${rest.checked - rest.right} of ${rest.checked} others were missed.`, meaning];
}

function trendFigure(change) {
  if (!change) return [];
  const meaning = `The last ${change.labels} suggested ones changed ${percent(change.share)} of the finds.`;
  return [change.share > SETTLED ? "More labels still help." : "More labels add little.", meaning];
}

export function showQuality(state) {
  const write = (node, [head, text]) => node.replaceChildren(...(head ? [element("b", {}, head), " ", text] : []));
  write($("#finds-figure"), findsFigure(state.checks.finds));
  write($("#rest-figure"), restFigure(state.checks.rest));
  write($("#trend"), trendFigure(state.change));
  $("#check").hidden = !state.classes.some((entry) => entry.found) || state.labelled < 12;
}

export function showExport(state) {
  const { status, lines = [], folder } = state.export;
  const [stage, share] = state.progress;
  const doing = share < 1 && STAGES[stage] ? `${STAGES[stage]}: ${percent(share)}.` : "Training and sorting.";
  const head = {
    running: `${doing} You can go on labelling meanwhile.`,
    done: `Done. Everything is in ${folder}`,
    sorted: `The pile is sorted in ${folder}, but no model was trained.`,
    failed: "Nothing was exported.",
  }[status];
  const notes = lines.map((line) => element("p", { className: "note" }, line));
  const paragraphs = head ? [element("p", {}, element("b", {}, head)), ...notes] : [];
  const box = $("#export-status");
  if (box.textContent !== paragraphs.map((paragraph) => paragraph.textContent).join("")) box.replaceChildren(...paragraphs);
  box.className = status;
  $("#start-export").ariaDisabled = status === "running";
  $("#start-export").textContent = { none: "Start", running: "Working…" }[status] ?? "Export again";
  $("#show-export").textContent = status === "running" ? "Exporting…" : "Train and export";
}
