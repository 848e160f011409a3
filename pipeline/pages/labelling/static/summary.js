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
  const place = state.classes.findIndex((own) => own.name === name);
  return place < 0 ? "c9" : `c${place % 9}`;
};

export const keyChip = (place) => element("span", { className: "key", ariaHidden: true }, place < 0 ? "0" : place < 9 ? `${place + 1}` : "");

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
    list.replaceChildren(...rows.map(({ name }, place) => classRow(state, name, place, open, edit)));
    $("#class-names").replaceChildren(...state.classes.map(({ name }) => element("option", { value: name })));
  }
  rows.forEach((row, place) => {
    const [labelled, found] = list.children[place].querySelectorAll(".counts button");
    Object.assign(labelled, { textContent: `${row.labelled.toLocaleString("en")} labelled`, disabled: !row.labelled });
    if (found) Object.assign(found, { textContent: `${row.found.toLocaleString("en")} found`, disabled: !row.found });
  });
  $("#allow-tags").hidden = state.has_tags;
  $("#doubt-count").textContent = state.doubts || "";
}

function classRow(state, name, place, open, edit) {
  const link = (onclick, text = "", ariaLabel = null) => element("button", { className: "link", onclick, ariaLabel }, text);
  const counts = element("span", { className: "counts" }, link(() => open({ view: "labelled", name })));
  if (name) counts.append(link(() => open({ view: "finds", name })));
  return element(
    "li",
    { className: colourOf(state, name) },
    keyChip(name ? place : -1),
    element("span", { className: "name", title: name }, name || "None of these"),
    name ? link(() => edit(name), "Edit", `Edit ${name}`) : element("span"),
    counts,
  );
}

export function showQuality(state) {
  const { finds, rest } = state.checks;
  const hasFinds = state.classes.some((own) => own.found);
  const write = (selector, head, text = "") => $(selector).replaceChildren(...(head ? [element("b", {}, head), " ", text] : []));
  if (finds?.checked >= FEWEST_CHECKS) {
    const [low, high] = finds.interval.map(percent);
    write("#finds-figure", `${finds.right} of ${finds.checked} finds were right`, `in spot checks. That suggests ${low} to ${high} of all finds.`);
  } else {
    write("#finds-figure", "Not known yet.", `Only spot checks, which are drawn at random, are a fair test. It takes ${FEWEST_CHECKS} of the finds${finds ? `, and you have done ${finds.checked}` : ""}.`);
  }
  if (rest?.checked >= FEWEST_CHECKS) {
    const [high, low] = rest.interval.map((share) => percent(1 - share));
    write("#rest-figure", `${rest.checked - rest.right} of ${rest.checked} others were missed.`, `So ${low} to ${high} of the rest may belong to a class.`);
  } else write("#rest-figure", "");
  if (state.change) {
    const head = state.change.share > SETTLED ? "More labels still help." : "More labels add little.";
    write("#trend", head, `The last ${state.change.labels} suggested ones changed ${percent(state.change.share)} of the finds.`);
  } else write("#trend", "");
  $("#check").hidden = !hasFinds || state.labelled < 12;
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
  if (box.textContent !== paragraphs.map((own) => own.textContent).join("")) box.replaceChildren(...paragraphs);
  box.className = status;
  $("#start-export").ariaDisabled = status === "running";
  $("#start-export").textContent = { none: "Start", running: "Working…" }[status] ?? "Export again";
  $("#show-export").textContent = status === "running" ? "Exporting…" : "Train and export";
}
