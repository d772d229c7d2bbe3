// Requests to the daemon.

import { explain, t } from "./language.js";

const READ_TIMEOUT_MS = 6000;
/** A restart waits for the server, which may first have to be downloaded. */
const ACTION_TIMEOUT_MS = 180_000;

/** A request's failure. `status` is 0 if the daemon gave no answer. */
export class RequestError extends Error {
  constructor(/** @type {number} */ status, /** @type {string} */ message) {
    super(message);
    this.status = status;
  }
}

/** Moves the key that a sign-in brings from the address to this origin's storage.
 * @type {() => void} */
export function keepKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  localStorage.setItem("key", key);
  history.replaceState(null, "", location.pathname);
}

/** @type {(url: string, options: RequestInit, timeoutMs: number) => Promise<any>} */
async function request(url, options, timeoutMs) {
  const headers = { "content-type": "application/json", "x-dashboard-key": localStorage.getItem("key") ?? "" };
  let response;
  let body;
  try {
    // Under the page's own policy, a POST would have `Origin: null`.
    const referrerPolicy = "same-origin";
    response = await fetch(url, { ...options, headers, referrerPolicy, signal: AbortSignal.timeout(timeoutMs) });
    body = await response.json();
  } catch {
    throw new RequestError(0, t("The daemon does not answer."));
  }
  if (!response.ok) throw new RequestError(response.status, body.cause ? explain(body.cause) : body.message);
  return body;
}

/** Reads from a route. Empty parameters are left out.
 * @type {(path: string, query?: Record<string, string | number>) => Promise<any>} */
export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "");
  return request(`${path}?${new URLSearchParams(given)}`, {}, READ_TIMEOUT_MS);
}

/** @type {(action: object) => Promise<any>} */
export function act(action) {
  return request("/api/dashboard/action", { method: "POST", body: JSON.stringify(action) }, ACTION_TIMEOUT_MS);
}
