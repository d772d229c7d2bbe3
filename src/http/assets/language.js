// Chooses English or Chinese by the browser's preference. The English text is the key.

import { CHINESE } from "./chinese.js";

const preferred = navigator.languages.find((tag) => /^(en|zh)\b/i.test(tag)) ?? "en";
export const language = /^zh/i.test(preferred) ? "zh-CN" : "en";

/** Translates a text, and puts `values` in place of its `{names}`.
 * @type {(english: string, values?: Record<string, string | number>) => string} */
export function t(english, values = {}) {
  const text = language === "en" || !Object.hasOwn(CHINESE, english) ? english : CHINESE[english];
  return text.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}

/** Puts one of the daemon's causes into the page's language.
 * @type {(cause: {form: string, values: Record<string, string>}[]) => string} */
export const explain = (cause) => cause.map(({ form, values }) => t(form, values)).join("");

/** Translates the text that stands in dashboard.html.
 * @type {() => void} */
export function translatePage() {
  document.documentElement.lang = language;
  for (const node of document.querySelectorAll("h2, option, dialog button")) {
    node.textContent = t(node.textContent);
  }
  for (const name of ["aria-label", "placeholder"]) {
    for (const node of document.querySelectorAll(`[${name}]`)) {
      node.setAttribute(name, t(node.getAttribute(name)));
    }
  }
}
