// What the page's parts share. Names reach the page only as text nodes.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const target = (card, span = card.span) => ({ id: card.id, ...(span && { start: span[0], end: span[1] }) });

export function address(kind, card, span = card.span) {
  const { id, ...times } = target(card, span);
  return `${kind}/${id}?${new URLSearchParams(times)}`;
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
