// The servers, with their buttons, logs and events.

import { actionButton, switchButton, toast } from "./actions.js";
import { get } from "./api.js";
import { explain, t } from "./language.js";
import { breakable, button, byId, clock, count, element, fill, fillList, prose } from "./parts.js";

const BAD_EVENTS = ["crashed", "start_failed", "circuit_open", "needs_auth", "tool_changed"];
const SHOWN_EVENTS = 10;
const EVENTS_PER_SERVER = 3;
/** The server whose log was opened last. */
let logged;

/** @type {(server: {state: string}) => boolean} */
export const isInTrouble = ({ state }) => ["failed", "backoff", "needs-auth"].includes(state);

/** @type {(page: {url: string, warnings: any[]}) => void} */
function offerSignIn({ url, warnings }) {
  const link = Object.assign(element("a", t("Continue to the sign-in page")), { href: url, target: "_blank", rel: "noopener" });
  toast([link, ` (${new URL(url).host})`, ...warnings.map((warning) => element("p", prose(explain(warning))))], true);
}

/** @type {(server: any) => HTMLElement} */
function buttons({ name, state }) {
  const isOff = state === "disabled";
  const log = button(t("Log"), `log ${name}`, () => openLog(name));
  log.classList.add("action");
  return element(
    "span.buttons",
    state === "needs-auth" && actionButton(t("Sign in"), { action: "sign_in", server: name }, offerSignIn),
    log,
    !isOff && actionButton(t("Restart"), { action: "restart", server: name }, t("Restarted {name}.", { name })),
    switchButton(name, isOff),
  );
}

/** @type {(sandbox: {read: string[], write: string[], network: boolean}) => string} */
function grants({ read, write, network }) {
  const parts = [
    read.length > 0 && t("reads {paths}", { paths: read.join(", ") }),
    write.length > 0 && t("writes {paths}", { paths: write.join(", ") }),
    network ? t("network on") : t("network off"),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @type {(server: any) => HTMLElement} */
function row(server) {
  const { name, transport, state, tools, instances, restarts, causes, last_cause, sandbox } = server;
  const facts = [
    transport,
    count(tools, "tool"),
    instances > 1 && count(instances, "instance"),
    restarts > 0 && count(restarts, "restart"),
  ];
  const title = element("span", element("b", breakable(name)), " ", element(`span.state.${state}`, t(state)));
  const note = causes.map(explain).join(t("; ")) || (last_cause && t("Last error: {last_error}", { last_error: explain(last_cause) }));
  return element(
    "li",
    element("div.line", element("div", title, element("p.detail", facts.filter(Boolean).join(" · "))), buttons(server)),
    sandbox && element("p.detail", element("span.chip", t("sandboxed")), " ", grants(sandbox)),
    note && element("p.detail", prose(note)),
  );
}

/** @type {(servers: any[]) => void} */
export function showServers(servers) {
  const troubledFirst = servers.toSorted((a, b) => isInTrouble(b) - isInTrouble(a));
  const firstSteps = t("No servers yet. `mcp-router init` moves your editors' servers here, and `mcp-router add` adds one.");
  fillList("servers", troubledFirst.map(row), firstSteps);
}

/** @type {(events: any[]) => void} */
export function showEvents(events) {
  const isAmongLatest = ({ server }, at) => events.slice(0, at).filter((it) => it.server === server).length < EVENTS_PER_SERVER;
  const row = ({ at, server, event, detail, cause, times }) => {
    const what = element(BAD_EVENTS.includes(event) ? "span.bad" : "span", ` ${t(event.replace("_", " "))}`);
    const title = element("span", element("b", breakable(server)), what, times > 1 && element("small", ` ×${times}`));
    return element("li", element("div.line", title, element("small", clock(at))), detail && element("p.detail", prose(explain(cause))));
  };
  fillList("events", events.filter(isAmongLatest).slice(0, SHOWN_EVENTS).map(row), t("None in this period."));
}

/** @type {(server: string) => void} */
function openLog(server) {
  logged = server;
  fill("log-title", t("Log of {server}", { server }));
  fill("log");
  byId("log-dialog").showModal();
  followLog();
}

/** Reads the log again if it is open, and stays at its end unless the user has scrolled up.
 * @type {() => Promise<void>} */
export async function followLog() {
  if (!byId("log-dialog").open) return;
  const server = logged;
  const line = ({ timestamp, level, message, server: _, ...fields }) => {
    const given = Object.entries(fields).filter(([, value]) => value !== "");
    const details = given.map(([name, value]) => (name === "line" ? value : `${name}=${value}`));
    return [new Date(timestamp).toLocaleString("sv"), level, message, ...details].join("  ");
  };
  const text = await get("/api/dashboard/log", { server }).then(
    (records) => records.map(line).join("\n") || t("Nothing is logged yet."),
    (error) => error.message,
  );
  if (server !== logged) return;
  const log = byId("log");
  const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
  fill("log", text);
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}
