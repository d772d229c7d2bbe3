// The figures, charts and lists of the chosen period.

import { lookFor } from "./catalog.js";
import { chart } from "./charts.js";
import { explain, t } from "./language.js";
import { breakable, button, clock, count, element, fill, fillList, latency, meter, number, span } from "./parts.js";
import { isInTrouble } from "./servers.js";

const LISTED = 8;

/** @type {(label: string, value: number, ...notes: (string | false)[]) => HTMLElement} */
function figure(label, value, ...notes) {
  return element("section", element("h2", label), element("strong", number(value)), element("small", notes.filter(Boolean).join(" · ")));
}

/** @type {(usage: any) => HTMLElement[]} */
function usageFigures(usage) {
  const unknown = usage.unknown_calls > 0 && t("{n} more to unknown tools", { n: number(usage.unknown_calls) });
  const tokens = { listed: number(usage.tokens_listed), all: number(usage.tokens_of_all_tools) };
  return [
    figure(t("Calls"), usage.calls, count(usage.errors, "error"), t("{time} on average", { time: latency(usage.mean_ms) }), unknown),
    figure(t("Searches"), usage.searches, count(usage.schema_views, "schema view")),
    figure(t("Tokens saved per request"), usage.tokens_saved, t("{listed} in place of {all}", tokens)),
  ];
}

/** @type {(summary: any) => void} */
export function showFigures({ servers, tools, search, usage }) {
  const troubled = servers.filter(isInTrouble).length;
  const running = servers.filter(({ state }) => state === "ready").length;
  fill(
    "figures",
    figure(t("Servers"), servers.length, t("{n} running", { n: running }), troubled > 0 && t("{n} in trouble", { n: troubled })),
    figure(t("Tools"), tools, search.causes.map(explain).join(t("; ")) || t(`${search.state} search`)),
    usage && usageFigures(usage),
  );
}

/** @type {(usage: any) => void} */
export function showUsage({ timeline, top_tools, unknown_ids, fruitless_searches }) {
  fill(
    "charts",
    chart(t("Calls"), timeline, "calls", number),
    chart(t("Errors"), timeline, "errors", number),
    chart(t("Mean latency"), timeline, "mean_ms", latency),
  );
  const none = t("None in this period.");
  const idLine = (id, ...facts) => element("div.line", element("code", breakable(id)), element("small", facts));

  const called = top_tools.filter(({ calls }) => calls > 0);
  const tool = ({ tool_id, calls, errors, mean_ms }) => {
    const failures = errors > 0 && element("span.bad", `${count(errors, "error")} · `);
    return element("li", idLine(tool_id, failures, `${count(calls, "call")} · ${latency(mean_ms)}`), meter(calls / called[0].calls));
  };
  fillList("top-tools", called.map(tool), none);

  const unknown = ({ tool_id, calls }) => element("li", idLine(tool_id, count(calls, "call")));
  fillList("unknown", unknown_ids.slice(0, LISTED).map(unknown), none);

  const search = ({ query, results, at }) => {
    const again = Object.assign(button(query, `${at}`, () => lookFor(query)), { className: "clip", title: t("See this ranking") });
    return element("li.line", again, element("small", `${count(results, "result")} · ${clock(at)}`));
  };
  fillList("fruitless", fruitless_searches.slice(0, LISTED).map(search), none);
}

/** @type {(windows: any[]) => void} */
export function showWindows(windows) {
  const row = ({ client, workspace, open_seconds }) => {
    const name = element("span", element("b", client ?? t("unnamed client")), " ", element("small", breakable(workspace ?? "")));
    return element("li.line", name, element("small", span(open_seconds)));
  };
  fillList("windows", windows.map(row), t("No editor is connected. `mcp-router install CLIENT` connects one."));
}

/** @type {(caches: any[]) => void} */
export function showCaches(caches) {
  const row = ({ name, hits, misses }) => {
    const uses = hits + misses;
    const rate = uses ? t("{percent}% of {n}", { percent: Math.round((100 * hits) / uses), n: number(uses) }) : t("not used yet");
    return element("li", element("div.line", t(name), element("small", rate)), meter(hits / (uses || 1)));
  };
  fillList("caches", caches.map(row), "");
}
