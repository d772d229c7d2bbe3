// Keeps the page in step with the daemon, and marks it as stale when that fails.

import { followActivity } from "./activity.js";
import { get, keepKey, RequestError } from "./api.js";
import { showChanges, showFindings, showPending } from "./approvals.js";
import { followCatalog } from "./catalog.js";
import { showInstances } from "./instances.js";
import { explain, t, translatePage } from "./language.js";
import { breakable, byId, clock, element, fill, offerServers, prose, span } from "./parts.js";
import { followLog, isInTrouble, showEvents, showServers } from "./servers.js";
import { showCaches, showFigures, showUsage, showWindows } from "./usage.js";

const REFRESH_MS = 2000;
/** Clients' files can be large, so they are read seldom. */
const FINDINGS_MS = 30_000;
const period = byId("period");
/** The period and the time of the figures on the page. */
let shown;
let findingsAt = 0;
let latestTurn = 0;
let timer;

/** Reads what only a signed-in browser may see. With `"token": false`, others get the page too.
 * @type {(path: string) => Promise<any[] | undefined>} */
async function getPrivate(path) {
  try {
    return await get(path);
  } catch (error) {
    if (error.status === 0) throw error;
    return error.status === 401 ? undefined : [];
  }
}

/** @type {(summary: any, pending: any[] | undefined, changes: any[]) => void} */
function show(summary, pending, changes) {
  const uptime = t("up {time}", { time: span(summary.uptime_seconds) });
  fill("pulse", element("span.state.ready", t("live")), ` v${summary.version} · ${uptime}`);
  fill("config", t("Config:"), " ", breakable(summary.config));
  const readOnly = !pending && t("To act here and to see the activity, sign in with `mcp-router dashboard`.");
  const notices = [readOnly, ...(summary.servers.length || summary.config_error ? summary.notice_causes.map(explain) : [])];
  fill("notices", notices.filter(Boolean).map((notice) => element("p.notice", prose(notice))));
  document.body.classList.toggle("read-only", !pending);
  showPending(pending ?? []);
  showChanges(changes);
  showFigures(summary);
  if (summary.usage) showUsage(summary.usage);
  showServers(summary.servers);
  showInstances(summary.instances);
  showEvents(summary.events);
  showWindows(summary.windows);
  showCaches(summary.caches);
  offerServers("activity-server", summary.servers);
  followCatalog(summary, changes);
  const waiting = summary.servers.filter(isInTrouble).length + (pending?.length ?? 0);
  document.title = waiting ? `(${waiting}) mcp-router` : "mcp-router";
}

/** @type {(isStale: boolean) => void} */
function setStale(isStale) {
  document.body.classList.toggle("stale", isStale);
  byId("page").disabled = isStale;
  if (!isStale) fill("stale");
}

/** @type {(error: RequestError) => void} */
function showStale(error) {
  setStale(true);
  if (shown) period.value = shown.period;
  const cause = error.status === 401 ? t("This sign-in has ended.") : error.message;
  const age = shown ? t("What you see is from {time}.", { time: clock(shown.at) }) : "";
  fill("stale", prose(`${cause} ${age} ${t("Run `mcp-router dashboard{option}` to connect again.", { option: shown?.option ?? "" })}`));
  fill("pulse", element("span.state", t("offline")));
  for (const state of document.querySelectorAll("#servers .state")) {
    Object.assign(state, { className: "state", textContent: t("unknown") });
  }
  const running = document.querySelector("#figures small");
  running?.replaceChildren(t("unknown"));
  byId("log-dialog").close();
  document.title = `mcp-router (${t("offline")})`;
}

/** @type {() => Promise<void>} */
async function refresh() {
  clearTimeout(timer);
  const turn = ++latestTurn;
  const since = period.value;
  try {
    const [summary, pending, changes] = await Promise.all([
      get("/api/admin/summary", { since }),
      getPrivate("/api/dashboard/pending"),
      getPrivate("/api/dashboard/changes"),
    ]);
    if (turn !== latestTurn) return;
    const option = summary.is_default_config ? "" : ` --config ${JSON.stringify(summary.config).replaceAll("\\\\", "\\")}`;
    shown = { period: since, at: Date.now(), option };
    localStorage.setItem("period", since);
    setStale(false);
    show(summary, pending, changes ?? []);
    if (pending) followActivity(since);
    if (pending && Date.now() - findingsAt > FINDINGS_MS) {
      findingsAt = Date.now();
      get("/api/dashboard/findings").then(showFindings, () => (findingsAt = 0));
    }
    followLog();
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    if (turn === latestTurn) showStale(error);
  } finally {
    if (turn === latestTurn && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  }
}

keepKey();
translatePage();
period.value = localStorage.getItem("period");
if (!period.value) period.selectedIndex = 0;
period.addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
document.addEventListener("acted", refresh);
refresh();
