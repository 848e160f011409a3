// Choosing one of the pile's topics, and making a class of it.

import { $, address, counted, element, figure, fill } from "./common.js";
import { actOnCards, focusCards, open, refresh, send, store } from "./store.js";

const [choice, name] = [$("#topic select"), $("#topic input")];
let drawn;

export function drawTopic() {
  const { topics, typical, unanswered } = store.page;
  $("#topic").hidden = !topics?.length;
  if (!topics?.length) return;
  const number = Number(store.view.topic ?? 1);
  const title = (topic) => `Topic ${topic.number}${topic.name && `: ${topic.name}`}`;
  const option = (topic) => element("option", { value: topic.number }, `${title(topic)} (${figure(topic.size)})`);
  const picture = (card) => element("img", { src: address("thumbnail", card), alt: card.name, title: card.name });
  fill(choice, topics, () => topics.map(option));
  fill($("#typical"), number, () => typical.map(picture));
  if (!store.pending) choice.value = number;
  if (drawn !== number) name.value = topics[number - 1]?.name.split(",")[0].replace(/[“”]/g, "") ?? "";
  drawn = number;
  Object.assign($("#topic button"), { textContent: `Label ${counted(unanswered, "clip")}`, disabled: !unanswered });
}

choice.onchange = () => open({ view: "topic", topic: choice.value });
$("#topic form").onsubmit = (event) => {
  event.preventDefault();
  const wanted = { topic: drawn, name: name.value, view: location.hash };
  actOnCards(async () => {
    await send("topic", wanted);
    await refresh();
    focusCards();
  });
};
