// Small pieces of the page. Text enters it only as text nodes, never as markup.

import { language, t } from "./language.js";

/** @typedef {Node | string | number | null | undefined | false} Child */

/** @type {(id: string) => any} */
export const byId = (id) => document.getElementById(id);

/** Makes an element from a selector such as `span.state.ready`.
 * @type {(selector: string, ...children: (Child | Child[])[]) => HTMLElement} */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/** How long a button that has come under the pointer by itself takes no click. */
const REST_MS = 1000;
let pointer;
let restingKey;
let restTimer;
for (const type of ["pointermove", "pointerdown"]) addEventListener(type, ({ x, y }) => (pointer = [x, y]), true);

const actionUnderPointer = () => pointer && document.elementFromPoint(...pointer)?.closest("button.action");

/** Keeps a click that was meant for one action from landing on another.
 * @type {(keyBefore: string | undefined) => void} */
function restIfNew(keyBefore) {
  const node = actionUnderPointer();
  if (node && node.dataset.key !== keyBefore) {
    restingKey = node.dataset.key;
    clearTimeout(restTimer);
    restTimer = setTimeout(() => {
      restingKey = undefined;
      for (const rested of document.querySelectorAll("button.resting")) {
        rested.disabled = false;
        rested.classList.remove("resting");
      }
    }, REST_MS);
  }
  if (node && node.dataset.key === restingKey && !node.disabled) {
    node.disabled = true;
    node.classList.add("resting");
  }
}

/** Replaces an element's content, unless it is the same. The keyboard's focus stays on its control.
 * @type {(id: string, ...children: (Child | Child[])[]) => void} */
export function fill(id, ...children) {
  const place = byId(id);
  const fresh = element("div", ...children);
  if (place.innerHTML === fresh.innerHTML) return;
  const focused = place.contains(document.activeElement) && document.activeElement.dataset.key;
  const keyBefore = actionUnderPointer()?.dataset.key;
  place.replaceChildren(...fresh.childNodes);
  restIfNew(keyBefore);
  if (focused) place.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** @type {(id: string, rows: Child[], emptyText: string) => void} */
export function fillList(id, rows, emptyText) {
  fill(id, rows.length ? element("ul", rows) : element("p.empty", prose(emptyText)));
}

/** Makes a button. `key` names what it does, so that `fill` sees when that changes.
 * @type {(label: string, key: string, onclick: () => void) => HTMLElement} */
export function button(label, key, onclick) {
  const node = Object.assign(element("button", label), { onclick });
  node.dataset.key = key;
  return node;
}

/** Offers the servers in a list box, and keeps the choice.
 * @type {(id: string, servers: {name: string}[]) => void} */
export function offerServers(id, servers) {
  const chosen = byId(id).value;
  fill(id, new Option(t("All servers"), ""), servers.map(({ name }) => new Option(name, name)));
  byId(id).value = servers.some(({ name }) => name === chosen) ? chosen : "";
}

/** Shows what stands between backticks as code.
 * @type {(text: string) => Child[]} */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? element("code", part) : part));

/** Lets a long name or id wrap after its separators.
 * @type {(name: string) => Child[]} */
export const breakable = (name) => name.split(/(?<=::|[_/.])/).flatMap((part) => [part, element("wbr")]);

/** @type {(share: number) => HTMLElement} */
export function meter(share) {
  const bar = element("span");
  bar.style.width = `${Math.round(100 * Math.min(1, Math.max(0, share)))}%`;
  return element("span.meter", bar);
}

/** @type {(value: number) => string} */
export const number = (value) => value.toLocaleString(language, { notation: value >= 1e5 ? "compact" : "standard" });

/** @type {(value: number, noun: string) => string} */
export function count(value, noun) {
  const isSingular = value === 1 && language === "en";
  return t(`{n} ${noun}${isSingular ? "" : "s"}`, { n: number(value) });
}

/** @type {(ms: number) => string} */
export const latency = (ms) => (ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`);

/** @type {(seconds: number) => string} */
export function span(seconds) {
  const units = Object.entries({ "{n} d": 86400, "{n} h": 3600, "{n} min": 60 });
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? [];
  return unit ? t(unit, { n: Math.floor(seconds / size) }) : t("{n} min", { n: "<1" });
}

/** Formats a time, with its day unless that is today.
 * @type {(at: number | string) => string} */
export function clock(at) {
  const time = new Date(at);
  const day = time.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return time.toLocaleString(language, { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

/** Says which client did something, and where.
 * @type {(entry: {client?: string, workspace?: string}) => string} */
export const origin = ({ client, workspace }) => [client ?? t("unnamed client"), workspace].filter(Boolean).join(" · ");

/** Makes a table whose first row has the headings.
 * @type {(headings: string[], rows: (Child | Child[])[][]) => HTMLElement} */
export function table(headings, rows) {
  const line = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell)));
  return element("table", line("th", headings), rows.map((cells) => line("td", cells)));
}
