// The search box. It shows one page of the ranking, so its cost does not grow with the catalog.

import { element, fill, get, meter } from "./parts.js";

const PAGE = 8;
const LONGEST_PAGE = 50;
const REASONS = ["meaning", "words", "keywords", "tags", "learned", "usage"];
const [query, server] = ["query", "server"].map((id) => document.getElementById(id));
let [latest, known, limit] = [0, "", PAGE];

/** @type {(parts: Record<string, number>) => HTMLElement[]} */
function reasons(parts) {
  const named = REASONS.filter((name) => Math.abs(parts[name]) >= 0.005).map((name) => `${name} ${parts[name].toFixed(2)}`);
  return [...(parts.exact ? ["exact name"] : []), ...named].map((reason) => element("span.chip", reason));
}

/** @type {(tool: any, isRanked: boolean) => HTMLElement} */
function row(tool, isRanked) {
  const [, parameters, description] = tool.card.slice(`- [${tool.id}] `.length).match(/^\((.*?)\) ?(.*)$/s) ?? [];
  const score = isRanked && element("span.score", meter(tool.score), tool.score.toFixed(2));
  const title = element("div.line", element("span.clip", element("code", tool.id), element("small", ` (${parameters})`)), score);
  const schema = element("pre");
  const details = element("details", element("summary", title, element("p", description), isRanked && reasons(tool.parts)), schema);
  details.addEventListener("toggle", async () => {
    const definition = get("/api/admin/tool", { id: tool.id });
    schema.textContent = await definition.then((found) => JSON.stringify(found, null, 2), String);
  });
  return details;
}

/** @type {() => Promise<void>} */
async function search() {
  const [turn, text] = [++latest, query.value];
  const request = get("/api/admin/search", { query: text, server: server.value, limit });
  const found = await request.catch((error) => ({ tools: [], notes: [error.message] }));
  if (turn !== latest) return;
  const more = limit === PAGE && found.tools.length === PAGE && element("button", "Show more");
  if (more) more.addEventListener("click", () => show(LONGEST_PAGE));
  const notes = [found.warning, ...found.notes].filter(Boolean).map((note) => element("p.empty", note));
  fill("catalog", ...notes, ...found.tools.map((tool) => row(tool, text.trim() !== "")), more);
}

/** @type {(length: number) => void} */
function show(length) {
  limit = length;
  search();
}

/** @type {(text: string) => void} */
export function lookFor(text) {
  query.value = text;
  query.focus();
  show(PAGE);
}

/** Searches again when what is on offer has changed.
 * @type {(summary: any) => void} */
export function followCatalog(summary) {
  const offer = JSON.stringify([summary.search.state, summary.servers.map(({ name, tools }) => [name, tools])]);
  if (offer === known) return;
  known = offer;
  const chosen = server.value;
  const options = summary.servers.map(({ name }) => new Option(name, name, false, name === chosen));
  server.replaceChildren(new Option("All servers", ""), ...options);
  search();
}

for (const control of [query, server]) control.addEventListener("input", () => show(PAGE));
