// The totals, the charts and the events, in a home with a month of calls and a second config.

import assert from "node:assert/strict";

import { given, refusal, report, run, sees, withBrowser } from "./support.mjs";

await withBrowser(async (open) => {
  refusal("call", "a::ecko");
  refusal("call", "nosuch::tool");
  const page = await open();
  await sees(page, "#unknown", "a::ecko");
  await sees(page, "#unknown", "nosuch::tool");
  await sees(page, "#figures", "2 more to unknown tools");

  // The one call of the last 45 minutes was the other config's.
  await sees(page, "#top-tools", "None in this period.");
  await sees(page, "#config", "config.json");

  await sees(page, "#events", "quiet crashed");
  await sees(page, "#events", "×100");

  for (const [period, calls] of [["7d", 7 * 144 - 5], ["30d", 30 * 144 - 5]]) {
    await page.selectOption("#period", period);
    await sees(page, "#figures", calls.toLocaleString("en"));
    const titles = await page.locator(".bars.calls > span").evaluateAll((bars) => bars.map((bar) => bar.title));
    assert.equal(titles.reduce((sum, title) => sum + Number(title.split(": ").at(-1)), 0), calls);
  }
  await page.reload();
  assert.equal(await page.inputValue("#period"), "30d");

  for (const id of given.tools) run("call", id);
  await page.selectOption("#period", { index: 0 });
  for (const id of given.tools) await sees(page, "#top-tools", new RegExp(`^${id}$`));
  const { tools } = report("servers");
  assert.match(await page.innerText("#figures"), new RegExp(`Tools\\s+${tools}\\s`, "i"));
  await sees(page, "#catalog", `(${tools} of your servers are on`);
});
