// Seeing what runs and stopping it, approvals that mean what was seen, and the page in Chinese.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";

import { click, given, refusal, report, run, sees, withBrowser } from "./support.mjs";

/** Clicks twice at one spot, with time between for the page to change. */
async function doubleClick(page, button, pauseMs) {
  await button.hover();
  for (const pause of [pauseMs, 1500]) {
    await page.mouse.down();
    await page.mouse.up();
    await page.waitForTimeout(pause);
  }
}

const buttonIn = (page, list, name) => page.locator(list).getByRole("button", { name, exact: true, disabled: false }).first();

async function stopsAHungCall(page) {
  const call = spawn(given.router, ["call", "a::act", JSON.stringify({ steps: [{ sleep: 600_000 }] })], { stdio: "ignore" });
  const ended = new Promise((resolve) => call.on("exit", resolve));
  await sees(page, "#instances", /act for \d+ s/);
  await sees(page, "#instances", /a terminal · .*project · pid \d+ · \d+ MB/);
  await click(page, "#instances", "act for", "Stop");
  assert.equal(await ended, 1);
}

async function approvesOneCallWithTwoClicks(page) {
  const messages = ["one", "two", "three", "four"];
  for (const message of messages) refusal("call", "a::echo", `message=${message}`);
  await sees(page, "#pending", "four");
  for (const [done, pauseMs] of [100, 300].entries()) {
    await doubleClick(page, buttonIn(page, "#pending", "Approve"), pauseMs);
    assert.equal(report("pending").calls.length, messages.length - done - 1);
  }
}

async function showsArgumentsByField(page) {
  refusal("call", "a::echo", `message=${"long ".repeat(2000)}`, "path=/etc/\u{e0041}hosts");
  const row = page.locator("#pending li", { hasText: "hosts" });
  await row.waitFor();
  assert.deepEqual(await row.locator("dt").allInnerTexts(), ["path", "message"]);
  assert.equal(await row.locator("dd").first().innerText(), '"/etc/\\udb40\\udc41hosts"');
}

async function approvesOneChangeWithTwoClicks(page) {
  const tools = ["send", "read"].map((name) => ({ name, description: "A memo\u200d", inputSchema: { type: "object", properties: {} } }));
  writeFileSync(`${given.home}/offers.json`, JSON.stringify({ tools }));
  run("restart", "mail");
  await sees(page, "#changes ins", "A memo\\u200d");
  await doubleClick(page, buttonIn(page, "#changes", "Approve"), 250);
  assert.equal(report("approve").changes.length, 1);
}

async function disablesOnceWithTwoClicks(page) {
  await page.fill("#query", "whoami");
  await sees(page, "#catalog .legend", "keywords");
  await doubleClick(page, buttonIn(page, "#catalog", "Disable"), 300);
  assert.match(refusal("call", "a::whoami"), /`deny`/);
  await sees(page, "#catalog", "rule names it");
}

async function listsParameters(page) {
  await page.fill("#query", "repeat a message");
  await page.locator("#catalog button.title", { hasText: "a::echo" }).click();
  await page.locator("#catalog table").waitFor();
  assert.deepEqual(await page.locator("#catalog td").allInnerTexts(), ["message required", "string", ""]);
}

await withBrowser(async (open) => {
  const page = await open();
  const checks = [stopsAHungCall, approvesOneCallWithTwoClicks, showsArgumentsByField, approvesOneChangeWithTwoClicks];
  for (const check of [...checks, disablesOnceWithTwoClicks, listsParameters]) await check(page);

  const chinese = await open({ locale: "zh-CN" });
  await sees(chinese, "#servers", "找不到命令");
  await sees(chinese, "#servers", "未知的键；是不是想写 deny？这条规则不会生效");
  await sees(chinese, "#notices", "配置警告");
  await chinese.locator("#servers li", { hasText: "unreachable" }).getByRole("button", { name: "重启" }).click();
  for (const place of ["#toast", "#servers", "#events"]) await sees(chinese, place, "无法连接 http://127.0.0.1:1：");
  await sees(chinese, "#findings", "latecomer 没有经过路由器运行");

  const other = `${given.home}/other.json`;
  writeFileSync(other, JSON.stringify({ search: { mode: "keyword" } }));
  await page.goto(report("--config", other, "dashboard", "--no-open").url);
  await sees(page, "#pulse", "live");
  run("--config", other, "stop");
  await sees(page, "#stale", `--config "${other}"`);
});
