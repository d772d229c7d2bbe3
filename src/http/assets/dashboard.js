// Keeps the page in step with /api/admin/summary.

import { followCatalog, lookFor } from "./catalog.js";
import { chart } from "./charts.js";
import { clock, count, element, fill, fillList, get, latency, meter, number, span } from "./parts.js";

const REFRESH_MS = 2000;
const TROUBLE = ["failed", "backoff", "needs-auth"];
const BAD_EVENTS = ["crashed", "start_failed", "circuit_open", "needs_auth", "tool_changed"];
const period = document.getElementById("period");
let timer;

/** @type {(summary: any) => void} */
function showFigures({ servers, tools, search, usage }) {
  const figure = (label, value, note) => element("section", element("h2", label), element("strong", value), element("small", note));
  const troubled = servers.filter(({ state }) => TROUBLE.includes(state)).length;
  const running = servers.filter(({ state }) => state === "ready").length;
  const ofUsage = usage && [
    figure("Calls", number(usage.calls), `${count(usage.errors, "error")}, ${latency(usage.mean_ms)} on average`),
    figure("Searches", number(usage.searches), count(usage.schema_views, "schema view")),
    figure("Tokens saved per request", number(usage.tokens_saved), `${number(usage.tokens_listed)} in place of ${number(usage.tokens_of_all_tools)}`),
  ];
  const ofServers = figure("Servers", number(servers.length), `${running} running${troubled ? `, ${troubled} in trouble` : ""}`);
  fill("figures", ofServers, figure("Tools", number(tools), search.detail ?? `${search.state} search`), ...(ofUsage ?? []));
  document.title = troubled ? `(${troubled}) mcp-router` : "mcp-router";
}

/** @type {(servers: any[]) => void} */
function showServers(servers) {
  if (!servers.length) {
    const step = (command, purpose) => element("li.line", element("code", command), element("small", purpose));
    const steps = [step("mcp-router init", "moves your editors' servers here"), step("mcp-router add NAME -- npx -y PACKAGE", "adds one")];
    return fill("servers", element("p.empty", "No servers yet. They appear here as soon as you add them."), element("ul", steps));
  }
  const row = ({ name, transport, state, tools, instances, restarts, detail, last_error }) => {
    const note = detail || (last_error && `Last error: ${last_error}`);
    const label = element("td", element("b", name), element("small", ` ${transport}`), note && element("p.detail", note));
    return element("tr", label, element("td", element(`span.state.${state}`, state)), [tools, instances, restarts].map((it) => element("td", number(it))));
  };
  const head = element("tr", ["Name", "State", "Tools", "Instances", "Restarts"].map((title) => element("th", title)));
  const troubledFirst = servers.toSorted((a, b) => TROUBLE.includes(b.state) - TROUBLE.includes(a.state));
  fill("servers", element("table", element("thead", head), element("tbody", troubledFirst.map(row))));
}

/** @type {(usage: any) => void} */
function showUsage({ timeline, top_tools, fruitless_searches }) {
  fill("charts", chart("Calls", timeline, "calls", number), chart("Errors", timeline, "errors", number), chart("Mean latency", timeline, "mean_ms", latency));
  const called = top_tools.filter(({ calls }) => calls > 0).slice(0, 8);
  const tool = ({ tool_id, calls, errors, mean_ms }) => {
    const facts = element("small", errors > 0 && element("span.bad", `${count(errors, "error")} · `), `${count(calls, "call")} · ${latency(mean_ms)}`);
    return element("li", element("div.line", element("code.clip", tool_id), facts), meter(calls / called[0].calls));
  };
  fillList("top-tools", called.map(tool), "No calls in this period.");
  const search = ({ query, results, at }) => {
    const again = Object.assign(element("button.clip", query), { title: "See this ranking", onclick: () => lookFor(query) });
    return element("li.line", again, element("small", `${count(results, "result")} · ${clock(at)}`));
  };
  fillList("fruitless", fruitless_searches.slice(0, 6).map(search), "None in this period.");
}

/** @type {(summary: any) => void} */
function show(summary) {
  fill("pulse", element("span.state.ready", "live"), ` v${summary.version} · up ${span(summary.uptime_seconds)}`);
  fill("notices", ...summary.notices.map((notice) => element("p.notice", notice)));
  showFigures(summary);
  showServers(summary.servers);
  if (summary.usage) showUsage(summary.usage);
  const window = ({ client, workspace, open_seconds }) =>
    element("li.line", element("span.clip", element("b", client ?? "unnamed"), element("small", ` ${workspace ?? "no workspace"}`)), element("small", span(open_seconds)));
  fillList("windows", summary.windows.map(window), "No editor is connected. `mcp-router install CLIENT` connects one.");
  const cache = ({ name, hits, misses }) => {
    const rate = hits + misses ? `${Math.round((100 * hits) / (hits + misses))}% of ${number(hits + misses)}` : "not used yet";
    return element("li", element("div.line", name, element("small", rate)), meter(hits / (hits + misses || 1)));
  };
  fillList("caches", summary.caches.map(cache), "");
  const event = ({ at, server, event, detail }) => {
    const what = element("span.clip", element("b", server), element(BAD_EVENTS.includes(event) ? "span.bad" : "span", ` ${event.replace("_", " ")}`));
    return element("li", element("div.line", what, element("small", clock(at))), detail && element("p.detail", detail));
  };
  fillList("events", summary.events.slice(0, 6).map(event), "Nothing has happened yet.");
  followCatalog(summary);
}

/** @type {() => Promise<void>} */
async function refresh() {
  try {
    if (!document.hidden) show(await get("/api/admin/summary", { since: period.value }));
  } catch {
    fill("pulse", element("span.state.failed", "offline"));
    fill("notices", element("p.notice", "The daemon has stopped or restarted. Run `mcp-router dashboard` to sign in again."));
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

period.addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
