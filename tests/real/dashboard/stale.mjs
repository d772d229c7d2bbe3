// The page while its daemon is frozen, and after the daemon has stopped.

import assert from "node:assert/strict";

import { report, run, sees, withBrowser } from "./support.mjs";

async function assertLooksStale(page) {
  await sees(page, "#stale", "What you see is from");
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  assert.ok(await page.evaluate(() => scrollY > 0));
  assert.equal(Math.round((await page.locator("#stale").boundingBox()).y), 0);
  assert.equal(await page.locator("#pulse .ready, #servers .ready").count(), 0);
  assert.doesNotMatch(await page.locator("#figures").innerText(), /running/);
  assert.equal(await page.locator("#page :is(button, select, input):enabled").count(), 0);
}

run("call", "a::whoami");
await withBrowser(async (open) => {
  const page = await open({ viewport: { width: 1360, height: 500 } });
  await sees(page, "#figures", "1 running");

  const { pid } = report("status");
  process.kill(pid, "SIGSTOP");
  try {
    await assertLooksStale(page);
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await sees(page, "#pulse", "live");
  await sees(page, "#figures", "1 running");

  // Both are done before the page's next refresh can tell it of the stop.
  run("stop");
  await page.evaluate(() => {
    document.querySelector("#catalog button.title").click();
    Object.assign(document.querySelector("#period"), { value: "7d" }).dispatchEvent(new Event("change"));
  });
  await assertLooksStale(page);
  assert.equal(await page.inputValue("#period"), "45m");
  assert.doesNotMatch(await page.locator("body").innerText(), /TypeError/);

  // A new daemon does not know the old cookie.
  const { origin } = new URL(report("dashboard", "--no-open").url);
  for (const path of ["/admin/dashboard", "/admin/sign-in?code=used"]) {
    await page.goto(origin + path);
    await sees(page, "main", "You are signed out");
  }
});
