// The classes: their list, their buttons, and adding, editing and choosing them.

import { $, element, figure, fill, once } from "./common.js";
import { act, focusCards, open, refresh, send, store } from "./store.js";

export const NONE = "None of these";
const WITH_KEYS = 9;

const slotOf = (name) => store.state.classes.find((entry) => entry.name === name)?.slot;
export const colourOf = (name) => `c${slotOf(name) === undefined ? WITH_KEYS : slotOf(name) % WITH_KEYS}`;
export const nameTag = (text) => element("span", { className: "name" }, text);
export const allNames = () => [...store.state.classes.map((entry) => entry.name), ""];
const signature = () => store.state.classes.map(({ name, slot }) => [name, slot]);

function keyChip(name) {
  const key = name ? slotOf(name) + 1 : 0;
  return element("span", { className: "key", ariaHidden: true }, key > WITH_KEYS ? "" : `${key}`);
}

function answerButton(name, choose) {
  const properties = { type: "button", className: colourOf(name), onclick: once(() => choose(name)) };
  return element("button", properties, keyChip(name), nameTag(name || NONE));
}

export function drawAnswers(box, cards, choose) {
  fill(box, signature(), () => allNames().map((name) => answerButton(name, choose)));
  for (const [index, name] of allNames().entries()) {
    const hasIt = (card) => (name ? card.label?.includes(name) : card.label?.length === 0);
    Object.assign(box.children[index], {
      disabled: !cards.length,
      ariaPressed: cards.length > 0 && cards.every(hasIt),
    });
  }
}

export function drawClasses() {
  const { classes, none, has_tags } = store.state;
  fill($("#classes"), signature(), () => allNames().map(classRow));
  fill($("#class-names"), signature(), () => classes.map(({ name }) => element("option", { value: name })));
  for (const [index, row] of [...classes, { labelled: none }].entries()) {
    for (const button of $("#classes").children[index].querySelectorAll(".counts button")) {
      const number = row[button.value];
      Object.assign(button, { textContent: `${figure(number)} ${button.value}`, disabled: !number });
    }
  }
  $("#allow-tags").hidden = has_tags;
  $("#by-name").hidden = classes.every(({ slot }) => slot < WITH_KEYS);
}

function classRow(name) {
  const link = (properties) => element("button", { className: "link", ...properties });
  const counts = [link({ value: "labelled", onclick: () => open({ view: "labelled", name }) })];
  if (name) counts.push(link({ value: "found", onclick: () => open({ view: "finds", name }) }));
  return element(
    "li",
    { className: colourOf(name) },
    keyChip(name),
    Object.assign(nameTag(name || NONE), { title: name }),
    name ? link({ textContent: "Edit", ariaLabel: `Edit ${name}`, onclick: () => edit(name) }) : element("span"),
    element("span", { className: "counts" }, ...counts),
  );
}

function askFirst(question, note, action) {
  const dialog = $("#question");
  [$("#question h2").textContent, $("#question p").textContent, dialog.returnValue] = [question, note, ""];
  dialog.onclose = () => dialog.returnValue && act(action);
  dialog.showModal();
}

async function change(wanted) {
  const { question } = await send("classes", wanted);
  $("#edit-class").close();
  if (question) return askFirst(question, "Undo takes it back.", () => change({ ...wanted, agreed: question }));
  if (store.view.name === wanted.old) open({ view: "suggested" });
  else await refresh();
}

function edit(old) {
  const [input, refusal] = [$("#edit-class input"), $("#edit-class .refusal")];
  [input.value, refusal.textContent] = [old, ""];
  $("#edit-class form").onsubmit = (event) => {
    if (!event.submitter.value) return;
    event.preventDefault();
    const wanted = event.submitter.value === "remove" ? { old } : { old, new: input.value };
    act(() => change(wanted).catch((error) => refusal.replaceChildren(error.message)));
  };
  $("#edit-class").showModal();
  input.select();
}

// Names that begin with the letters come first, and then those that only have them.
export function pickByName(choose) {
  const input = $("#picker input");
  const pick = (name) => {
    $("#picker").close();
    choose(name);
  };
  const matches = () => {
    const position = (name) => (name || NONE).toLowerCase().indexOf(input.value.trim().toLowerCase());
    const names = allNames().filter((name) => position(name) >= 0);
    return names.sort((a, b) => position(a) - position(b) || (input.value ? a.length - b.length : 0));
  };
  input.oninput = () => $("#picker .answers").replaceChildren(...matches().map((name) => answerButton(name, pick)));
  $("#picker form").onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim() && matches().length) pick(matches()[0]);
  };
  input.value = "";
  input.oninput();
  $("#picker").showModal();
}

$("#picker .buttons button").onclick = () => $("#picker").close();

const newName = $("#new-class input");

// After Enter the box waits for another name, since letters would otherwise be taken for commands. It is `done`,
// though: a digit leaves it and gives that class, unless the classes' own names begin with digits.
$("#new-class").onsubmit = (event) => {
  event.preventDefault();
  const name = newName.value;
  newName.value = "";
  newName.toggleAttribute("data-done", !/^\s*\d/.test(name));
  if (!name.trim() || document.activeElement !== newName) focusCards();
  if (!name.trim()) return;
  act(() =>
    send("classes", { new: name }).catch((error) => {
      newName.value ||= name;
      newName.removeAttribute("data-done");
      newName.focus();
      throw error;
    }),
  );
};
for (const type of ["input", "blur", "pointerdown"]) {
  newName.addEventListener(type, () => newName.removeAttribute("data-done"));
}

$("#allow-tags").onclick = () =>
  askFirst(
    "Allow several tags per video?",
    "Your classes become tags, and your labels are kept. This cannot be undone.",
    () => send("tags", {}).then(focusCards),
  );
