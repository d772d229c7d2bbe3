// The search box: a ranking for a query, and with none, every tool.

import { switchButton } from "./actions.js";
import { get } from "./api.js";
import { t } from "./language.js";
import { breakable, button, byId, element, fill, meter, number, offerServers, prose, table } from "./parts.js";
import { isInTrouble } from "./servers.js";

const FIRST_PAGE = 8;
/** Also the most that a ranking has. */
const PAGE = 50;
const SCORE_PARTS = {
  meaning: "how close the query's meaning is to the tool's description",
  words: "how close each word of the query is to one of the tool's",
  keywords: "words that the query and the tool have in common",
  tags: "tags that were asked for",
  learned: "similar searches have led to this tool",
  usage: "recent calls, and whether they succeeded",
};
const WITHHELD = {
  deny: "Disabled: a `deny` rule names it.",
  allow: "Disabled: the `allow` rule leaves it out.",
  readOnly: "Disabled: its server offers only read-only tools.",
  unapproved: "Blocked until its new definition is approved.",
  appOnly: "Only its server's own app may call it.",
};

/** The definitions of the tools that the user has opened, by id. */
const opened = new Map();
let servers = [];
let offer = "";
let limit = FIRST_PAGE;
let latestTurn = 0;
/** What is shown. `total` is known only when browsing. */
let found = { tools: [], withheld: [] };

/** @type {(parts: Record<string, number>) => HTMLElement[]} */
function chips(parts) {
  const names = Object.keys(SCORE_PARTS).filter((name) => Math.abs(parts[name]) >= 0.005);
  const labels = names.map((name) => `${t(name)} ${parts[name].toFixed(2)}`);
  return [parts.exact && t("exact name"), ...labels].filter(Boolean).map((label) => element("span.chip", label));
}

/** @type {() => HTMLElement} */
function legend() {
  const lines = Object.entries(SCORE_PARTS).map(([name, meaning]) => element("span", element("b", t(name)), ` ${t(meaning)}`));
  return element("p.legend", element("span", t("A score is the sum of these parts, up to 1:")), lines);
}

/** @type {(id: string) => Promise<void>} */
async function loadDefinition(id) {
  const definition = await get("/api/admin/tool", { id }).catch((error) => error.message);
  if (opened.has(id)) opened.set(id, definition);
  draw();
}

/** Shows a definition's parameters, and then all of it. A text stands for one that is not there.
 * @type {(definition: any) => import("./parts.js").Child[]} */
function details(definition) {
  if (typeof definition === "string") return [element("pre", definition)];
  const { properties, required } = definition.inputSchema ?? {};
  const typeOf = (field) => (Array.isArray(field?.enum) ? field.enum.map((it) => JSON.stringify(it)) : [field?.type ?? ""]).flat().join(" | ");
  const rows = Object.entries(properties ?? {}).map(([name, field]) => [
    [element("code", breakable(name)), Array.isArray(required) && required.includes(name) && element("small", ` ${t("required")}`)],
    typeOf(field),
    String(field?.description ?? ""),
  ]);
  const parameters = rows.length > 0 && table([t("Parameter"), t("Type"), t("Description")], rows);
  return [parameters, element("pre", JSON.stringify(definition, null, 2))];
}

/** Finds the tools that are switched off, and whose ids have every word of a query.
 * @type {(query: string, server: string) => Promise<any[]>} */
async function withheldLike(query, server) {
  const words = query.toLowerCase().split(/[\s:_-]+/);
  const { tools } = await get("/api/admin/tools", { server, withheld: true });
  return tools.filter(({ id }) => words.every((word) => id.toLowerCase().includes(word))).slice(0, FIRST_PAGE);
}

/** @type {(id: string) => void} */
function toggle(id) {
  if (!opened.delete(id)) {
    opened.set(id, "…");
    loadDefinition(id);
  }
  draw();
}

/** @type {(tool: any) => HTMLElement} */
function withheldRow({ id, withheld_by }) {
  const enable = ["deny", "allow"].includes(withheld_by) && element("span.buttons", switchButton(id, true));
  const title = element("div.line", element("code.id.off", breakable(id)), enable);
  return element("li", title, element("p.detail", prose(t(WITHHELD[withheld_by]))));
}

/** @type {(tool: any) => HTMLElement} */
function row(tool) {
  if (tool.withheld_by) return withheldRow(tool);
  const { id, card, parts, score } = tool;
  const [, parameters, description] = card.slice(`- [${id}] `.length).match(/^\((.*?)\) ?(.*)$/s) ?? [];
  const title = button(element("code.id", breakable(id)), `open ${id}`, () => toggle(id));
  title.classList.add("title");
  title.ariaExpanded = String(opened.has(id));
  const isOfServer = servers.some(({ name }) => id.startsWith(`${name}::`));
  const aside = element("span.buttons", parts && element("span.score", meter(score), score.toFixed(2)), isOfServer && switchButton(id, false));
  return element(
    "li",
    element("div.line", title, aside),
    element("p.detail", parameters && element("code", `(${parameters}) `), description && prose(description)),
    parts && chips(parts),
    opened.has(id) && details(opened.get(id)),
  );
}

/** Says what the list lacks. The daemon's own notes are written for a model, and are not shown.
 * @type {() => string[]} */
function notes() {
  const chosen = byId("server").value;
  const unlisted = servers.filter(({ name, tools }) => tools === 0 && (!chosen || name === chosen));
  const about = (text, isMeant) => {
    const names = unlisted.filter(isMeant).map(({ name }) => name);
    return names.length > 0 && t(text, { names: names.join(", ") });
  };
  return [
    found.error,
    found.warning && t("No tool matches closely."),
    about("Still starting, so their tools are missing: {names}", ({ state }) => state === "starting"),
    about("Not running, so their tools are missing: {names}", isInTrouble),
  ].filter(Boolean);
}

/** @type {() => HTMLElement | false} */
function footer() {
  const { tools, total } = found;
  const more = (length) => button(t("Show more"), "more", () => show(length));
  if (total !== undefined) {
    const shown = t("{shown} of {total} tools", { shown: number(tools.length), total: number(total) });
    const chosen = byId("server").value;
    const offered = servers.reduce((sum, it) => sum + (!chosen || it.name === chosen ? it.tools : 0), 0);
    const others = total > offered && t(" ({offered} of your servers are on; the rest are off, or the router's own)", { offered: number(offered) });
    return element("p.empty", shown, others, " ", tools.length < total && more(limit + PAGE));
  }
  if (tools.length === PAGE) return element("p.empty", t("These are the best {n} matches.", { n: PAGE }));
  return tools.length === limit && element("p.empty", more(PAGE));
}

/** @type {() => void} */
function draw() {
  const isRanked = found.tools.some((tool) => tool.parts);
  const shownNotes = notes().map((note) => element("p.empty", prose(note)));
  fill("catalog", shownNotes, element("ul", [...found.withheld, ...found.tools].map(row)), footer(), isRanked && legend());
}

/** @type {(length: number) => Promise<void>} */
async function show(length) {
  limit = length;
  const turn = ++latestTurn;
  const query = byId("query").value.trim();
  const path = query ? "/api/admin/search" : "/api/admin/tools";
  const reply = await get(path, { query, server: byId("server").value, limit }).catch((error) => {
    // The next refresh tries again.
    offer = "";
    return { tools: [], error: error.message };
  });
  const withheld = query ? await withheldLike(query, byId("server").value).catch(() => []) : [];
  if (turn !== latestTurn) return;
  found = { ...reply, withheld };
  draw();
}

/** @type {(text: string) => void} */
export function lookFor(text) {
  byId("query").value = text;
  byId("query").focus();
  show(FIRST_PAGE);
}

/** Searches again when what is on offer may have changed.
 * @type {(summary: any, changes: {digest: string}[]) => void} */
export function followCatalog(summary, changes) {
  servers = summary.servers;
  const states = servers.map(({ name, state, tools }) => [name, state, tools]);
  const now = JSON.stringify([summary.search.state, states, changes.map(({ digest }) => digest)]);
  if (now === offer) return;
  offer = now;
  offerServers("server", servers);
  show(limit);
  for (const id of opened.keys()) loadDefinition(id);
}

for (const id of ["query", "server"]) byId(id).addEventListener("input", () => show(FIRST_PAGE));
