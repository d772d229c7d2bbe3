// What waits for the user: pending calls, tools whose definitions have changed, and faults in clients' files.

import { actionButton } from "./actions.js";
import { explain, t } from "./language.js";
import { breakable, byId, clock, element, fill, number, origin, prose } from "./parts.js";

const SHOWN_CHANGES = 20;

/** @type {(title: string, note: any, rows: HTMLElement[]) => HTMLElement | false} */
const panel = (title, note, rows) =>
  rows.length > 0 && element("section.attention", element("h2", title), element("p.empty", note), element("ul", rows));

/** By panel, the rows on the page under their keys. */
const shown = { pending: new Map(), changes: new Map() };

/** Returns a panel's rows. While the pointer is in it, one that is gone stays in its place.
 * @type {(id: string, rows: [string, HTMLElement][]) => HTMLElement[]} */
function steady(id, rows) {
  const now = new Map(rows);
  const all = byId(id).matches(":hover") ? new Map([...shown[id], ...now]) : now;
  for (const [key, row] of all) {
    if (now.has(key)) continue;
    const gone = row.cloneNode(true);
    gone.classList.add("gone");
    for (const button of gone.querySelectorAll("button")) button.disabled = true;
    all.set(key, gone);
  }
  shown[id] = all;
  return [...all.values()];
}

/** @type {(calls: any[]) => void} */
export function showPending(calls) {
  const row = (call) => {
    const answer = (label, answer, done) => actionButton(label, { action: "answer_call", id: call.id, answer }, done);
    const buttons = element(
      "span.buttons",
      answer(t("Approve"), "approved", t("Approved. Tell the agent to call it again.")),
      answer(t("Deny"), "denied", t("Denied.")),
    );
    const fields = call.fields.flatMap(([name, value]) => [element("dt", name), element("dd", element("pre", value))]);
    const facts = element("small", ` ${call.id} · ${clock(call.at)} · ${origin(call)}`);
    const title = element("span", element("code.id", breakable(call.tool_id)), facts);
    return element("li", element("div.line", title, buttons), element("dl", fields));
  };
  const note = t("An approval lets that client make this call once, within 5 minutes.");
  fill("pending", panel(t("Calls that wait for your approval"), note, steady("pending", calls.map((call) => [call.id, row(call)]))));
}

/** @type {(changes: any[]) => void} */
export function showChanges(changes) {
  const line = (text) => element({ "+": "ins", "-": "del" }[text[0]] ?? "span", `${text}\n`);
  const row = ({ tool_id, digest, diff }) => {
    const approve = actionButton(t("Approve"), { action: "approve_change", digest }, t("Approved {tool_id}.", { tool_id }));
    const title = element("div.line", element("code.id", breakable(tool_id)), element("span.buttons", approve));
    return element("li", title, element("pre", diff.trimEnd().split("\n").map(line)));
  };
  const note = t("Definitions that differ from the approved ones: {n}", { n: number(changes.length) });
  const rows = changes.slice(0, SHOWN_CHANGES).map((change) => [change.digest, row(change)]);
  fill("changes", panel(t("Changed tools"), note, steady("changes", rows)));
}

/** @type {(findings: any[]) => void} */
export function showFindings(findings) {
  const row = ({ client, cause, remedy }) => element("li", element("b", client), element("p.detail", prose(`${explain(cause)} → \`${remedy}\``)));
  fill("findings", panel(t("In your clients' files"), prose(t("`mcp-router doctor` checks more.")), findings.map(row)));
}
