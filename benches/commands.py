"""How long commands take as the number of servers grows. Needs Linux."""

import json
import subprocess
from contextlib import AbstractContextManager
from functools import partial
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlparse

from harness import KEYWORD, ROUTER, TINY_SERVER, Json, Router, listening, median_ms, milliseconds, report, scratch_router
from sign_in import signing_in

SIZES = [5, 500]
RECORDS_PER_SERVER = 40
PAGE = 100


def timed(router: Router, line: str, runs: int = 5) -> float:
    run = partial(subprocess.run, [ROUTER, *line.split()], env=router.env, cwd=router.env["HOME"], capture_output=True, check=True)
    return median_ms([run] * runs)


def with_running_servers(count: int) -> None:
    with scratch_router(KEYWORD) as router:
        router.isolate()
        router.configure({f"s{n}": {**TINY_SERVER, "scope": "shared", "start": "eager"} for n in range(count)})
        with router.window() as window:
            window.wait_until_indexed()
            lines = ["ps", "servers", "stats", "history", "search thing", "call s0::t", "restart s1"]
            times = {line.split()[0]: timed(router, line) for line in lines}
            report(f"{count} running servers, ms", **times, kill=timed(router, "kill s2", runs=1))


def setting_up(count: int) -> None:
    with scratch_router(KEYWORD) as router:
        router.isolate()
        router.configure({})
        entries = {f"s{n}": {"command": "sed", "args": TINY_SERVER["args"], "env": {"N": str(n)}} for n in range(count)}
        (router.home / "user/.cursor/mcp.json").write_text(json.dumps({"mcpServers": entries}))
        times = {line.split()[0]: timed(router, line, runs=1) for line in ["init --yes", "doctor", "skill install", "uninstall --yes"]}
        wrapped = partial(router.window, "run", "--name", "tiny", "--", "sed", *TINY_SERVER["args"])

        def open_and_list() -> None:
            with wrapped() as window:
                window.request("tools/list", {})

        report(f"{count} servers in a client, ms", **times, run=median_ms([open_and_list] * 5))


def record(number: int) -> Json:
    package = {"registryType": "npm", "identifier": f"tool-{number}", "version": "2.0.0", "transport": {"type": "stdio"}}
    server = {"name": f"com.example/tool-{number}", "version": "2.0.0", "description": f"Works with thing {number}"}
    official = {"status": "active", "isLatest": True, "updatedAt": "2025-01-01T00:00:00Z"}
    return {"server": {**server, "packages": [package]}, "_meta": {"io.modelcontextprotocol.registry/official": official}}


def registry(size: int) -> AbstractContextManager[str]:
    """Serves a made-up MCP registry on loopback, and yields its address."""

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query = parse_qs(urlparse(self.path).query)
            start = size if "updated_since" in query else int(query.get("cursor", ["0"])[0])
            end = min(size, start + PAGE)
            more = {"nextCursor": str(end)} if end < size else {}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"servers": [record(n) for n in range(start, end)], "metadata": more}).encode())

        def log_message(self, *_: object) -> None:
            pass

    return listening(Pages)


def updating(count: int) -> None:
    size = count * RECORDS_PER_SERVER
    with registry(size) as url, scratch_router({**KEYWORD, "registry": {"url": url}}) as router:
        router.isolate()
        router.configure({f"s{n}": {"command": "npx", "args": ["-y", f"tool-{n}@1.0.0"]} for n in range(count)})
        fetch = milliseconds(partial(router.run, "registry", "thing"))
        assert router.run("update", "--dry-run").count("-> 2.0.0") == count
        times = {"registry": timed(router, "registry thing"), "update": timed(router, "update --dry-run", runs=3)}
        report(f"{count} pinned servers, {size} in the registry, ms", fetch=fetch, **times)


def commands() -> None:
    for benchmark in (with_running_servers, setting_up, updating, signing_in):
        for count in SIZES:
            benchmark(count)
