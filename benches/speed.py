"""Delay and throughput, as ratios to doing without the router in the same run."""

import json
import os
import shlex
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import (
    ENGLISH,
    HELLO,
    KEYWORD,
    PROJECT,
    SERVER,
    Client,
    Json,
    grown,
    load_suite,
    median_ms,
    milliseconds,
    report,
    scratch_router,
    serving,
)

# Two processes that only copy bytes, as a shim and a daemon must at the least.
RELAYED_SERVER = ["sh", "-c", f"cat | cat | {shlex.join(SERVER)} | cat | cat"]


def call() -> None:
    """Each routed call follows a direct one, so that both meet the same state of the machine."""
    with Client(SERVER) as direct, serving({}, KEYWORD) as (router, window), ExitStack() as stack:
        own_names = stack.enter_context(router.window("connect", "--direct", "probe"))
        ways = {
            "search mode": partial(window.execute, "probe::echo", HELLO),
            "direct mode": partial(own_names.call, "echo", HELLO),
            "two bare relays": partial(stack.enter_context(Client(RELAYED_SERVER)).call, "echo", HELLO),
        }
        if shutil.which("mcp-gateway"):
            invocation = {"server": "probe", "tool": "echo", "arguments": HELLO}
            ways["mcp-gateway"] = partial(stack.enter_context(gateway(router.home)).call, "gateway_invoke", invocation)
        times: dict[str, list[list[float]]] = {name: [] for name in ways}
        for _ in range(10):
            for name, routed in ways.items():
                pair = partial(direct.call, "echo", HELLO), routed
                times[name] += [[milliseconds(action) for action in pair] for _ in range(600)][100:]
        for name, pairs in times.items():
            floor, routed_ms = map(statistics.median, zip(*pairs))
            report(f"call, {name}", direct_ms=floor, routed_ms=routed_ms, ratio=routed_ms / floor)


def gateway(home: Path) -> Client:
    """Starts the `mcp-gateway` crate's program in front of the same server, with no cache and no rate limit."""
    config = {
        "cache": {"enabled": False},
        "failsafe": {"rate_limit": {"enabled": False}},
        "backends": {"probe": {"command": shlex.join(SERVER)}},
    }
    (home / "gateway.yaml").write_text(json.dumps(config))
    command = ["mcp-gateway", "--config", str(home / "gateway.yaml"), "serve", "--stdio"]
    return Client(command, {"HOME": str(home), "PATH": os.environ["PATH"]})


def search(suite: Path) -> None:
    catalog, cases = load_suite(suite)
    queries = list(dict.fromkeys(case["query"] for case in cases))[:200]
    for name, size, settings in [("keyword", 10_000, KEYWORD), ("hybrid", 1000, ENGLISH), ("hybrid", 10_000, ENGLISH)]:
        with Client(SERVER) as direct, serving(grown(catalog, size), settings) as (_, window):
            pair = partial(direct.call, "echo", HELLO), partial(window.execute, "probe::echo", HELLO)
            floor = statistics.median([milliseconds(action) for action in pair][0] for _ in range(2000))
            new, repeated = (median_ms(partial(window.search, query) for query in queries) for _ in range(2))
            times = {"direct_ms": floor, "new_ms": new, "repeated_ms": repeated}
            report(f"{name} search, {size} tools", **times, new=new / floor, repeated=repeated / floor)


def calls_a_second(clients: list[Client], params: Json) -> float:
    """Each client has one call in flight."""
    rounds = 20_000 // len(clients)

    def run() -> None:
        for _ in range(rounds):
            for client in clients:
                client.start("tools/call", params)
            for client in clients:
                client.finish()

    return 1000 * rounds * len(clients) / milliseconds(run)


def throughput() -> None:
    """Each window has its own server, with the router as without it."""
    with serving({}, KEYWORD) as (router, _):
        routed_call = {"name": "execute_tool", "arguments": {"id": "probe::echo", "arguments": HELLO}}
        for count in (1, 8, 64):
            with ExitStack() as stack:
                windows = [stack.enter_context(router.window()) for _ in range(count)]
                for window in windows:
                    window.request("tools/call", routed_call)
                routed = calls_a_second(windows, routed_call)
            with ExitStack() as stack:
                servers = [stack.enter_context(Client(SERVER)) for _ in range(count)]
                floor = calls_a_second(servers, {"name": "echo", "arguments": HELLO})
            report(f"{count} windows", direct_per_s=floor, routed_per_s=routed, ratio=routed / floor)


def large_result() -> None:
    arguments = {"message": "x" * 99 + "\n", "times": 100_000}
    for name, settings in {"cut": KEYWORD, "whole": {**KEYWORD, "maxResultChars": 20_000_000}}.items():
        with Client(SERVER) as direct, serving({}, settings) as (_, window):
            floor = median_ms([partial(direct.call, "echo", arguments)] * 11)
            routed = median_ms([partial(window.execute, "probe::echo", arguments)] * 11)
            report(f"10 MB result, {name}", direct_ms=floor, routed_ms=routed, ratio=routed / floor)


def start_up() -> None:
    """Needs the servers that tests/real/install fetches."""
    npm, pip = PROJECT / "tests/real/node_modules/.bin", PROJECT / "target/tools/python/bin"
    commands = [[str(npm / f"mcp-server-{name}")] for name in ("everything", "memory")]
    commands += [[str(npm / "mcp-server-filesystem"), os.getcwd()]]
    commands += [[str(pip / f"mcp-server-{name}")] for name in ("git", "time")]

    def listed(command: list[str]) -> Client:
        client = Client(command)
        client.request("tools/list", {})
        return client

    def all_at_once() -> float:
        with ExitStack() as stack, ThreadPoolExecutor(len(commands)) as pool:
            return milliseconds(lambda: [stack.enter_context(client) for client in pool.map(listed, commands)])

    floor = statistics.median(all_at_once() for _ in range(5))
    with scratch_router({}) as router:
        router.configure({Path(first).name: {"command": first, "args": rest} for first, *rest in commands})
        with router.window() as window:
            window.wait_until_indexed()

        def first_result(number: int, stops: bool) -> float:
            if stops:
                router.run("stop")
            with ExitStack() as stack:
                return milliseconds(lambda: stack.enter_context(router.window()).search(f"read file {number}")[0])

        for name, stops in {"running": False, "stopped": True}.items():
            routed = statistics.median(first_result(number, stops) for number in range(21))
            report(f"new window, daemon {name}", servers_ms=floor, routed_ms=routed, times_faster=floor / routed)
