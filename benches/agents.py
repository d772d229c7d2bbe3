"""Several agents at once, each with several real servers, with and without the router."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from harness import KEYWORD, PROJECT, ROUTER, Client, Json, report

AGENTS = 6
IDLE_SECONDS = 6
NPX = ["npx", "-y"]
# Each server's command, and a call of it.
SERVERS: dict[str, tuple[list[str], str, Json]] = {
    "files": ([*NPX, "@modelcontextprotocol/server-filesystem@2026.8.31", "."], "list_directory", {"path": "."}),
    "thinking": (
        [*NPX, "@modelcontextprotocol/server-sequential-thinking"],
        "sequentialthinking",
        {"thought": "first", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False},
    ),
    "time": (["uvx", "mcp-server-time@2026.10.19"], "get_current_time", {"timezone": "UTC"}),
    "memory": ([*NPX, "@modelcontextprotocol/server-memory@2026.8.31"], "read_graph", {}),
    "fetch": (["uvx", "mcp-server-fetch"], "", {}),
}
USED = [["files", "time"], ["files", "thinking"], ["memory", "time"]]


def megabytes(mark: str) -> float:
    """Sums the proportional memory of each process that has `mark` among its variables, and of the router's helpers."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if mark.encode() in (process / "environ").read_bytes() or os.readlink(process / "exe") == ROUTER:
                total += int((process / "smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return total / 1024


def measure(home: Path, is_routed: bool) -> dict[str, float]:
    tools = PROJECT / "target/tools"
    path = f"{tools}/node/bin:{tools}/python/bin:{os.environ['PATH']}"
    mark = str(home / ("with" if is_routed else "without"))
    env = {**os.environ, "PATH": path, "MCP_ROUTER_HOME": mark, "MCP_ROUTER_KEYRING": "off"}
    Path(mark).mkdir(mode=0o700)
    settings = {**KEYWORD, "timeouts": {"idleMs": IDLE_SECONDS * 1000}}
    (Path(mark) / "config.json").write_text(json.dumps(settings))

    def open_agent(stack: ExitStack, project: str) -> dict[str, Client]:
        (home / project).mkdir(exist_ok=True)

        def connect(name: str) -> Client:
            wrapper = [ROUTER, "run", "--name", name, "--"] if is_routed else []
            client = Client(["env", "-C", str(home / project), *wrapper, *SERVERS[name][0]], env)
            client.request("tools/list", {})
            return client

        with ThreadPoolExecutor(len(SERVERS)) as pool:
            return {name: stack.enter_context(client) for name, client in zip(SERVERS, pool.map(connect, SERVERS))}

    figures = {}
    with ExitStack() as stack:
        open_agent(stack, "first")  # so that no download and no first listing is measured
    with ExitStack() as stack:
        began = time.monotonic()
        agents = [open_agent(stack, f"project-{number // 2}") for number in range(AGENTS)]
        figures["seconds to the lists"] = (time.monotonic() - began) / AGENTS
        time.sleep(3)
        figures["MB just opened"] = megabytes(mark)
        calls = [(agent[name], SERVERS[name]) for agent, used in zip(agents, USED * 2) for name in used]
        for _ in range(2):  # the second round wakes those that the first one's length has let stop
            with ThreadPoolExecutor(len(calls)) as pool:
                list(pool.map(lambda it: it[0].call(*it[1][1:]), calls))
        figures["MB in use"] = megabytes(mark)
        time.sleep(2 * IDLE_SECONDS)
        figures["MB unused"] = megabytes(mark)
    subprocess.run([ROUTER, "stop"], env=env, capture_output=True, check=True)
    return figures


def agents() -> None:
    """Six agents in three projects have five servers each, and use two. Needs tests/real/install and the network."""
    with tempfile.TemporaryDirectory() as home:
        without, routed = (measure(Path(home), is_routed) for is_routed in (False, True))
    for name, figure in routed.items():
        report(name, without=without[name], routed=figure, times_less=without[name] / figure)
