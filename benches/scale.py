"""What grows with tools, history and time. These read /proc, so they need Linux."""

import os
import random
import re
import sqlite3
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import (
    ENGLISH,
    HELLO,
    KEYWORD,
    Router,
    grown,
    load_suite,
    median_ms,
    megabytes,
    milliseconds,
    report,
    scratch_router,
    serving,
)

OPEN_HTTP = {"http": {"listen": "127.0.0.1:0", "token": False}}


def metric(router: Router, name: str) -> float:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = direct.open(f"{router.status()['http']}/metrics").read().decode()
    return float(re.findall(rf"^mcp_router_{name} (\S+)", text, re.MULTILINE)[0])


def growth(suite: Path) -> None:
    catalog, cases = load_suite(suite)
    queries = list(dict.fromkeys(case["query"] for case in cases))[:200]
    embedded = r'cache_lookups_total\{cache="tool vectors",result="miss"\}'
    for name, settings in {"keyword": KEYWORD, "hybrid": ENGLISH}.items():
        for size in (100, 1000, 10_000, 100_000):
            with scratch_router({**settings, **OPEN_HTTP}) as router:
                tools = grown(catalog, size)
                router.configure(router.entries(tools))
                with router.window() as window:
                    index_s = milliseconds(window.wait_until_indexed) / 1000
                    search_ms = median_ms(partial(window.search, query) for query in queries)
                    memory_mb, before = megabytes(router.status()["pid"], "Rss"), metric(router, embedded)
                    tools["server0"].append({"name": "newcomer", "inputSchema": {"type": "object"}})
                    router.configure(router.entries(tools))
                    while window.search("newcomer")[:1] != ["server0::newcomer"]:
                        time.sleep(0.05)
                    window.wait_until_indexed()
                    figures = {"index_s": index_s, "search_ms": search_ms, "memory_mb": memory_mb}
                    report(f"{name}, {size} tools", **figures, embedded_for_one_more=metric(router, embedded) - before)


def memory(suite: Path) -> None:
    catalog, cases = load_suite(suite)
    modes = {"no model": KEYWORD, "English model": ENGLISH, "both models": {"search": {"multilingual": True}}}
    for name, settings in modes.items():
        with serving(grown(catalog, 1000), settings) as (router, window):
            for case in cases:
                window.search(case["query"])
                window.execute("probe::echo", HELLO)
            shim_mb = megabytes(window.process.pid, "Private_Clean", "Private_Dirty")
            pid = router.status()["pid"]
            daemon = {"daemon_mb": megabytes(pid, "Rss"), "without_program_mb": megabytes(pid, "Anonymous")}
            report(f"1000 tools, {name}", **daemon, shim_private_mb=shim_mb)


def fill_history(database: Path, calls: int) -> None:
    """Spreads calls of 200 tools over 80 days, in the tables that the daemon keeps."""
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :calls)
               INSERT INTO call_log (at, tool_id, server, tool, outcome, duration_ms, result_chars, client, config)
               SELECT :now - (:calls - i) * (80 * 86400000 / :calls), 's::t' || (i % 200),
                      's', 't' || (i % 200), 'ok', 5, 100, 'bench', '' FROM n""",
            {"calls": calls, "now": int(time.time() * 1000)},
        )
        counts = "0, 0, count(*), 0, sum(duration_ms)"
        connection.execute(
            f"REPLACE INTO tool_totals SELECT tool_id, server, tool, {counts}, max(at) FROM call_log GROUP BY 1"
        )
        minutes = f"SELECT at - at % 60000, tool_id, server, {counts}, '' FROM call_log GROUP BY 1, 2"
        connection.execute(f"REPLACE INTO tool_minutes {minutes}")


def history() -> None:
    for calls in (1000, 1_000_000):
        with serving({}, KEYWORD) as (router, window):
            router.run("stop")
            fill_history(router.home / "router.db", calls)
            starts = []
            for _ in range(11):
                router.run("stop")
                starts.append(milliseconds(lambda: window.search("echo")))
            spans = {"stats_ms": {}, "stats_7d_ms": {"since": "7d"}}
            stats = {name: median_ms([partial(window.call, "tool_stats", it)] * 11) for name, it in spans.items()}
            report(f"{calls} calls of history", start_ms=sorted(starts)[5], **stats)


def cpu_ms(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def soak(suite: Path) -> None:
    catalog, cases = load_suite(suite)
    chance = random.Random(1)
    with serving(tools := grown(catalog, 1000), {**ENGLISH, **OPEN_HTTP}) as (router, _):
        pid, servers = router.status()["pid"], router.entries(tools)
        for thousand in range(1, 201):
            servers["server0"]["env"] = {"ROUND": str(thousand)}
            router.configure(servers)
            router.run("restart", "probe")
            with router.window() as window:
                requests: dict[Callable[[], object], int] = {
                    lambda: window.execute("probe::echo", HELLO): 70,
                    lambda: window.search(chance.choice(cases)["query"]): 15,
                    lambda: window.search(f"{chance.choice(cases)['query']} {chance.random()}"): 5,
                    lambda: window.call("get_tool_schema", {"id": "probe::echo"}): 5,
                    lambda: window.call("list_servers", {}): 4,
                    lambda: window.call("tool_stats", {}): 1,
                }
                for request in chance.choices(list(requests), list(requests.values()), k=1000):
                    request()
            if thousand % 40 == 0:
                time.sleep(3)
                held = {"descriptors": len(os.listdir(f"/proc/{pid}/fd")), "tasks": metric(router, "tasks")}
                report(f"{thousand},000 requests", memory_mb=megabytes(pid, "Rss"), **held)
        # Long enough for pooled threads to have ended.
        time.sleep(15)
        before = cpu_ms(pid)
        time.sleep(30)
        report("idle", cpu_percent=(cpu_ms(pid) - before) / 300)
