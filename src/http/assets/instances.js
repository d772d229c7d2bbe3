// The servers' running instances.

import { actionButton } from "./actions.js";
import { t } from "./language.js";
import { breakable, element, fillList, number, origin, span } from "./parts.js";

/** @type {(seconds: number) => string} */
const duration = (seconds) => (seconds < 60 ? t("{n} s", { n: seconds }) : span(seconds));

/** @type {(instance: any) => HTMLElement} */
function row({ id, server, pid, is_starting, is_shared, client, project, memory_mb, idle_seconds, calls }) {
  const running = calls.map(({ tool, seconds }) => t("{tool} for {time}", { tool, time: duration(seconds) }));
  const doing = running.join(", ") || (is_starting ? t("starting") : t("idle for {time}", { time: span(idle_seconds) }));
  const facts = [origin({ client, workspace: project }), is_shared && t("shared"), pid && `pid ${pid}`, pid && `${number(memory_mb)} MB`];
  const stop = actionButton(t("Stop"), { action: "kill", target: String(pid ?? id) }, t("Stopped {server}.", { server }));
  const title = element("div", element("b", breakable(server)), " ", element("small", doing));
  return element("li", element("div.line", title, element("span.buttons", stop)), element("p.detail", facts.filter(Boolean).join(" · ")));
}

/** @type {(instances: any[]) => void} */
export const showInstances = (instances) => fillList("instances", instances.map(row), t("No server is running."));
