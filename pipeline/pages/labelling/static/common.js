// What the page's parts share. Names reach the page only as text nodes.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Children are made anew only when what they show has changed, or a refresh would take the focus from them.
export function fill(parent, shown, make) {
  const signature = JSON.stringify(shown);
  if (parent.dataset.shown === signature) return;
  parent.dataset.shown = signature;
  parent.replaceChildren(...make());
}

// The second half of a double click would act on a card that nobody has seen.
export const once = (action) => (event) => event.detail > 1 || action();

export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

export function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const figure = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;

export const spanOf = (card) => card.span ?? [0, card.seconds];
export const keyOf = (card, span = card.span) => `${card.id}:${span?.map((time) => time.toFixed(3)).join("-") ?? ""}`;
export const target = (card, span = card.span) => ({ id: card.id, ...(span && { start: span[0], end: span[1] }) });

export function address(kind, card, span = card.span, more = {}) {
  const { id, ...times } = target(card, span);
  return `${kind}/${id}?${new URLSearchParams({ ...times, ...more })}`;
}

export class Stopped extends Error {}

export async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body ? post : {}).catch(() => null);
  if (!response || response.status === 403) throw new Stopped();
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
