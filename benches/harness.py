"""A bare MCP client, and a `dist` build of the router in a scratch home."""

from __future__ import annotations

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Catalog = dict[str, list[Json]]

PROJECT = Path(__file__).resolve().parent.parent
ROUTER = os.environ.get("ROUTER", str(PROJECT / "target/dist/mcp-router"))
SERVER = [sys.executable, str(PROJECT / "benches/server.py")]
KEYWORD: Json = {"search": {"mode": "keyword"}}
ENGLISH: Json = {"search": {"multilingual": False}}
HELLO: Json = {"message": "hello"}
# A server that takes little memory: `sed`, which gives every request the same reply.
TINY_RESULT = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "tools": [{"name": "t"}], "content": []}
TINY_SCRIPT = rf's/.*"id":([0-9]+).*/{{"jsonrpc":"2.0","id":\1,"result":{json.dumps(TINY_RESULT)}}}/p'
TINY_SERVER: Json = {"command": "sed", "args": ["-unE", TINY_SCRIPT], "protocol": "2025-11-25"}


class Client:
    def __init__(self, command: list[str], env: dict[str, str] | None = None) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        self.last_id = 0
        identity = {"name": "bench", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": identity})
        self.send({"method": "notifications/initialized"})

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.requests.close()
        self.process.wait()

    def send(self, message: Json) -> None:
        self.requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.requests.flush()

    def start(self, method: str, params: Json) -> None:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})

    def finish(self) -> Json:
        while "method" in (message := json.loads(self.replies.readline())):
            pass
        if "error" in message or message["result"].get("isError"):
            raise RuntimeError(message)
        return dict(message["result"])

    def request(self, method: str, params: Json) -> Json:
        self.start(method, params)
        return self.finish()

    def call(self, tool: str, arguments: Json) -> str:
        return str(self.request("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"])

    def execute(self, tool_id: str, arguments: Json) -> str:
        return self.call("execute_tool", {"id": tool_id, "arguments": arguments})

    def search(self, query: str) -> list[str]:
        return re.findall(r"^- \[(.+?)\] ", self.call("search_tools", {"query": query, "limit": 10}), re.MULTILINE)

    def wait_until_indexed(self) -> None:
        while re.search(r"\| starting \||search: indexing", state := self.call("list_servers", {})):
            time.sleep(0.05)
        if re.search(r"unavailable|\| (failed|backoff) \|", state):
            raise RuntimeError(state)


class Router:
    def __init__(self, home: Path, settings: Json) -> None:
        self.home, self.settings = home, settings
        self.env = {**os.environ, "MCP_ROUTER_HOME": str(home)}

    def isolate(self) -> None:
        """Gives its commands a user's home of their own, so that they meet none of this machine's clients."""
        (self.home / "user/.cursor").mkdir(parents=True)
        self.env = {name: self.env[name] for name in ("PATH", "MCP_ROUTER_HOME")}
        self.env |= {"HOME": str(self.home / "user"), "MCP_ROUTER_KEYRING": "off"}

    def configure(self, servers: Json) -> None:
        config = {"timeouts": {"connectMs": 120_000}, **self.settings, "mcpServers": servers}
        (self.home / "next.json").write_text(json.dumps(config))
        (self.home / "next.json").replace(self.home / "config.json")

    def entries(self, catalog: Catalog) -> Json:
        """Config entries for `catalog`, and for a server named probe that has `echo`."""
        servers = {"probe": {"command": SERVER[0], "args": SERVER[1:]}}
        for number, (name, tools) in enumerate(catalog.items()):
            listing = self.home / f"tools-{number}-{len(tools)}.json"
            listing.write_text(json.dumps(tools))
            servers[name] = {"command": SERVER[0], "args": [*SERVER[1:], str(listing)]}
        return servers

    def window(self, *words: str) -> Client:
        return Client([ROUTER, *words], self.env)

    def run(self, *words: str) -> str:
        return subprocess.run([ROUTER, *words], env=self.env, capture_output=True, text=True, check=True).stdout

    def status(self) -> Json:
        return dict(json.loads(self.run("status", "--json")))


@contextmanager
def scratch_router(settings: Json) -> Iterator[Router]:
    with tempfile.TemporaryDirectory() as home:
        router = Router(Path(home), settings)
        try:
            yield router
        finally:
            router.run("stop")


@contextmanager
def serving(catalog: Catalog, settings: Json) -> Iterator[tuple[Router, Client]]:
    with scratch_router(settings) as router:
        router.configure(router.entries(catalog))
        with router.window() as window:
            window.wait_until_indexed()
            yield router, window


@contextmanager
def listening(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    """Serves HTTP on loopback, and yields its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def load_suite(folder: Path) -> tuple[Catalog, list[Json]]:
    """A suite is catalog.json, `{"servers": {NAME: [TOOL]}}`, and queries.jsonl, `{"query": …, "relevant": [ID]}`."""
    cases = [json.loads(line) for line in (folder / "queries.jsonl").read_bytes().splitlines()]
    return json.loads((folder / "catalog.json").read_bytes())["servers"], cases


def grown(catalog: Catalog, size: int) -> Catalog:
    """Numbered copies of the catalog's tools, dealt to ten servers."""
    pool = [tool for tools in catalog.values() for tool in tools]
    copies = [dict(pool[n % len(pool)], name=f"{pool[n % len(pool)]['name']}_{n}") for n in range(size)]
    return {f"server{n}": copies[n::10] for n in range(10)}


def milliseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def median_ms(actions: Iterable[Callable[[], object]]) -> float:
    return statistics.median(map(milliseconds, actions))


def megabytes(pid: int, *fields: str) -> float:
    """Sums fields of Linux's smaps_rollup."""
    rows = (line.split() for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(row[1]) for row in rows if row[0][:-1] in fields) / 1024


def report(name: str, **figures: float) -> None:
    print(name, *(f"{key}={value:.{3 if value < 1 else 2 if value < 10 else 1}f}" for key, value in figures.items()), flush=True)
