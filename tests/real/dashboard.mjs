// Watches the dashboard in Chromium while a call is made and a server is killed.
// Usage: dashboard.mjs ROUTER CHROMIUM PID_OF_FIXTURE SCREENSHOT_FOLDER

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { chromium } from "playwright-core";

const [router, executablePath, pid, shots] = process.argv.slice(2);
const run = (...words) => execFileSync(router, words, { encoding: "utf8" });
const link = run("dashboard", "--no-open").match(/http\S+/)[0];
const { origin } = new URL(link);

const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking", "--disable-quic"] });
try {
  const page = await browser.newPage({ viewport: { width: 1360, height: 1000 } });
  const [faults, elsewhere] = [[], []];
  let loads = 0;
  page.on("load", () => loads++);
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("response", (response) => new URL(response.url()).origin === origin || response.url().startsWith("blob:") || elsewhere.push(response.url()));
  const sees = (id, text) => page.locator(id).getByText(text).first().waitFor();

  await page.goto(link);
  await sees("#servers", "everything");
  await sees("#top-tools", "No calls");

  run("call", "everything::get-sum", '{"a": 1, "b": 2}');
  await sees("#top-tools", "everything::get-sum");
  process.kill(Number(pid), "SIGKILL");
  await sees("#events", "crashed");

  await page.fill("#query", "booby trap");
  await sees("#catalog", "<script>document.title = 'ran'</script>");
  await page.locator("#catalog summary").first().click();
  await sees("#catalog pre", "inputSchema");
  assert.equal(await page.locator("main script, main img").count(), 0);
  assert.notEqual(await page.title(), "ran");
  assert.deepEqual([loads, faults], [1, []]);
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${shots}/dashboard-${colorScheme}.png`, fullPage: true });
  }

  for (const path of ["/docs", "/redoc"]) {
    await page.goto(origin + path);
    await sees("body", "Find tools for a task");
  }
  assert.deepEqual(elsewhere, []);
} finally {
  await browser.close();
}
