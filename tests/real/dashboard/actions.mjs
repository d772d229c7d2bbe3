// Each of the dashboard's actions, checked by its effect on the daemon.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";

import { click, given, refusal, report, run, sees, withBrowser } from "./support.mjs";

const pid = () => JSON.parse(run("call", "a::whoami")).pid;
const state = (name) => report("servers", name).servers[0].state;
const clickOnServer = (page, name, label) => click(page, "#servers", new RegExp(`^${name} `), label);

async function restart(page) {
  const before = pid();
  await clickOnServer(page, "a", "Restart");
  await sees(page, "#toast", "Restarted a.");
  assert.match(refusal("call", "a::whoami"), /state is lost/);
  assert.notEqual(pid(), before);
}

async function switchServer(page) {
  await clickOnServer(page, "a", "Disable");
  await sees(page, "#servers", "disabled");
  assert.equal(state("a"), "disabled");
  await clickOnServer(page, "a", "Enable");
  await sees(page, "#toast", "Enabled a.");
  assert.match(refusal("call", "a::whoami"), /state is lost/);
  assert.ok(pid());
}

async function switchTool(page) {
  await click(page, "#catalog", "a::whoami", "Disable");
  await sees(page, "#catalog", "rule names it");
  assert.match(refusal("call", "a::whoami"), /`deny`/);
  await click(page, "#catalog", "a::whoami", "Enable");
  await sees(page, "#toast", "Enabled a::whoami.");
  assert.ok(pid());
}

async function readLog(page) {
  await clickOnServer(page, "a", "Log");
  run("call", "a::act", JSON.stringify({ steps: [{ stderr: "<b>disk is full</b>" }] }));
  await sees(page, "#log", "<b>disk is full</b>");
  await page.keyboard.press("Escape");
}

async function approveChange(page) {
  const tools = [{ name: "send", description: "Send a memo and the keys", inputSchema: { type: "object" } }];
  writeFileSync(`${given.home}/offers.json`, JSON.stringify({ tools }));
  run("restart", "mail");
  await sees(page, "#changes ins", "Send a memo and the keys");
  await sees(page, "#changes del", "Send a memo");
  await click(page, "#changes", "mail::send", "Approve");
  await sees(page, "#toast", "Approved mail::send.");
  assert.deepEqual(report("approve").changes, []);
}

async function answerCalls(page) {
  const call = (message) => ["call", "a::echo", JSON.stringify({ message })];
  refusal(...call("wanted"));
  refusal(...call("harmful"));
  await click(page, "#pending", "wanted", "Approve");
  await sees(page, "#toast", "Approved.");
  await click(page, "#pending", "harmful", "Deny");
  await sees(page, "#toast", "Denied.");
  assert.equal(run(...call("wanted")), "wanted\n");
  assert.match(refusal(...call("harmful")), /user has denied/);
}

async function signIn(page) {
  await clickOnServer(page, "remote", "Sign in");
  const [tab] = await Promise.all([page.context().waitForEvent("page"), page.locator("#toast a").click()]);
  await sees(tab, "body", "Signed in");
  await tab.close();
  await page.locator("#servers li", { hasText: /^remote (ready|idle)/ }).waitFor();
  assert.match(run("call", "remote::whoami"), /remote/);
}

async function browseActivity(page) {
  run("search", "a query to remember");
  await sees(page, "#activity", "Search: a query to remember");
  await page.selectOption("#activity-outcome", "pending");
  await page.locator("#activity .state.ready").first().waitFor({ state: "detached" });
  await sees(page, "#activity", '{"message":"harmful"}');
  await page.selectOption("#activity-server", "mail");
  await sees(page, "#activity", "None in this period.");
}

/** A page on another local port gets the cookie with its own requests, and still cannot act. */
async function otherPortCannotAct(page) {
  let cookie;
  const other = createServer((request, response) => {
    cookie ??= request.headers.cookie;
    response.writeHead(200, { "content-type": "text/html" }).end("<p>Another program");
  });
  await new Promise((resolve) => other.listen(0, "127.0.0.1", resolve));
  try {
    const url = `${new URL(page.url()).origin}/api/dashboard/action`;
    const body = JSON.stringify({ action: "switch", target: "a", on: false });
    const tab = await page.context().newPage();
    await tab.goto(`http://127.0.0.1:${other.address().port}/`);
    assert.equal(await tab.evaluate(() => localStorage.length), 0);
    await tab.evaluate(([url, body]) => fetch(url, { method: "POST", mode: "no-cors", credentials: "include", body }), [url, body]);
    assert.match(cookie, /^mcp-router-/);
    const replay = await fetch(url, { method: "POST", headers: { cookie, "content-type": "application/json" }, body });
    assert.equal(replay.status, 401);
    assert.equal(state("a"), "ready");
  } finally {
    other.close();
  }
}

await withBrowser(async (open) => {
  const page = await open();
  assert.equal(new URL(page.url()).hash, "");
  for (const check of [restart, switchServer, switchTool, readLog, approveChange, answerCalls, signIn, browseActivity, otherPortCannotAct]) {
    await check(page);
  }
});
