// Small pieces of the page. Text enters it only as text nodes, never as markup.

/** @typedef {Node | string | number | null | undefined | false} Child */

/** @type {(selector: string, ...children: (Child | Child[])[]) => HTMLElement} */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/** Leaves unchanged content alone, so that a refresh does not undo a selection.
 * @type {(id: string, ...children: Child[]) => void} */
export function fill(id, ...children) {
  const [place, fresh] = [document.getElementById(id), element("div", children)];
  if (place.innerHTML !== fresh.innerHTML) place.replaceChildren(...fresh.childNodes);
}

/** @type {(id: string, rows: Child[], emptyText: string) => void} */
export function fillList(id, rows, emptyText) {
  fill(id, rows.length ? element("ul", rows) : element("p.empty", emptyText));
}

/** @type {(share: number) => HTMLElement} */
export function meter(share) {
  const bar = element("span");
  bar.style.width = `${Math.round(100 * Math.min(1, Math.max(0, share)))}%`;
  return element("span.meter", bar);
}

/** @type {(path: string, query: Record<string, string>) => Promise<any>} */
export async function get(path, query) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`);
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

/** @type {(value: number) => string} */
export const number = (value) => value.toLocaleString("en", { notation: value >= 1e5 ? "compact" : "standard" });

/** @type {(value: number, noun: string) => string} */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @type {(ms: number) => string} */
export const latency = (ms) => (ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`);

/** @type {(seconds: number) => string} */
export function span(seconds) {
  const units = Object.entries({ d: 86400, h: 3600, min: 60 });
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)} ${unit}` : "<1 min";
}

/** @type {(at: number) => string} */
export function clock(at) {
  const day = Date.now() - at > 864e5 ? { month: "short", day: "numeric" } : {};
  return new Date(at).toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}
