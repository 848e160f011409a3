// How far the reading has come, how good the model is, and the export.

import { $, element, fill } from "./common.js";
import { act, send, store } from "./store.js";

const STAGES = {
  Scan: "Listing the videos",
  Measure: "Measuring the videos",
  Extract: "Reading the videos",
  Codebook: "Learning what they are made of",
  Quantise: "Comparing the videos",
  Pictures: "Picturing the events",
  "Cut clips": "Cutting clips",
};

const headed = (head, text) => [element("b", {}, head), " ", text];

export function drawProgress() {
  const [stage, share] = store.state.progress;
  $("#waiting h2").textContent = STAGES[stage] ?? "Getting ready";
  if (share > 0 && share < 1) $("#waiting progress").value = share;
  else $("#waiting progress").removeAttribute("value");
}

export function drawQuality() {
  const { advice, figures, labelled, open, rest } = store.state;
  fill($("#advice"), advice, () => headed(advice.headline, advice.reason));
  $("#advice").dataset.verdict = advice.verdict;
  fill($("#figures"), figures, () => figures.map((figure) => element("p", {}, ...headed(...figure))));
  $("#checks").hidden = !labelled || !(open || figures.length);
  [$("[data-view=checks]").hidden, $("[data-view=rest]").hidden] = [!open, !rest];
}

export function drawExport() {
  const { status, kinds, lines = [], folder } = store.state.export;
  const [stage, share] = store.state.progress;
  const doing = share < 1 && STAGES[stage] ? `${STAGES[stage]}: ${Math.round(100 * share)}%.` : "Sorting.";
  const head = {
    running: `${doing} You can go on labelling meanwhile.`,
    done: `Done. Everything is in ${folder}`,
    outdated: `Your labels have changed since the export to ${folder}. Export again to bring it up to date.`,
    failed: "Nothing was exported.",
  }[status];
  const box = ({ kind, chosen }) => element("input", { type: "checkbox", name: "kinds", value: kind, checked: chosen });
  fill($("#kinds"), kinds, () => kinds.map((kind) => element("label", {}, box(kind), " ", kind.title)));
  const notes = status === "outdated" ? [] : lines.map((line) => element("p", { className: "note" }, line));
  fill($("#export-status"), [head, lines], () => (head ? [element("p", {}, ...headed(head, "")), ...notes] : []));
  $("#export-status").className = status;
  $("#start-export").ariaDisabled = status === "running";
  $("#start-export").textContent = { none: "Start", running: "Working…" }[status] ?? "Export again";
  $("#show-export").textContent = status === "running" ? "Exporting…" : "Export";
}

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
