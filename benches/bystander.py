"""How long one window waits while another, or a server, puts a heavy load on the daemon. Needs Linux."""

import json
import multiprocessing
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from harness import HELLO, KEYWORD, PROJECT, TINY_SERVER, Client, Json, Router, milliseconds, report, serving

MEGABYTE = 1_000_000
ROW = '{"id":12345,"name":"alice","ok":true,"n":1.5},'
ANY_ARGUMENTS: Json = {"type": "object"}

Load = Callable[[Router, Client, int], None]


def add_server(router: Router, window: Client, offers: Json) -> None:
    """Adds the server `heavy`, and waits until it is listed."""
    (router.home / "heavy.json").write_text(json.dumps(offers))
    arguments = [str(PROJECT / "benches/heavy_server.py"), str(router.home / "heavy.json")]
    entry = {"command": sys.executable, "args": arguments, "protocol": "2025-11-25"}
    router.configure({**router.entries({}), "heavy": entry})
    while not re.search(r"heavy \| stdio \| (ready|idle)", window.call("list_servers", {})):
        time.sleep(0.05)


def refused(window: Client, tool_id: str, arguments: Json) -> None:
    with suppress(RuntimeError):
        window.execute(tool_id, arguments)
        raise AssertionError(f"{tool_id} was not refused")


def nothing(_router: Router, _window: Client, seconds: int) -> None:
    time.sleep(seconds)


def deep_typo(router: Router, window: Client, levels: int) -> None:
    node = {"$ref": "#/$defs/N"}
    children = {"type": "array", "items": node}
    kinds = [{"required": ["type"], "properties": {"type": {"const": f"k{n}"}, "children": children}} for n in range(8)]
    schema = {**ANY_ARGUMENTS, "properties": {"doc": node}, "$defs": {"N": {"anyOf": kinds}}}
    add_server(router, window, {"tools": [{"name": "t", "inputSchema": schema}]})
    document: Json = {"type": "typo"}
    for _ in range(levels - 1):
        document = {"type": "k1", "children": [document]}
    with suppress(RuntimeError):
        window.execute("heavy::t", {"doc": document, **text("x", 0)})


def wide_signature(router: Router, window: Client, fields: int) -> None:
    properties = {f"f{n}": {"anyOf": [{"$ref": "#"}] * 8} for n in range(fields)}
    schema = {**ANY_ARGUMENTS, "properties": properties, "required": ["f0"]}
    add_server(router, window, {"tools": [{"name": "t", "inputSchema": schema}]})
    refused(window, "heavy::t", {})


def rows(size: int) -> Json:
    head = '{"content":[],"structuredContent":{"rows":['
    return {"head": head, "item": ROW, "count": size * MEGABYTE // len(ROW), "tail": "0]}}"}


def text(item: str, size: int) -> Json:
    head = '{"content":[{"type":"text","text":"'
    return {"head": head, "item": item, "count": size * MEGABYTE // len(item), "tail": '"}]}'}


def structured_result(router: Router, window: Client, size: int) -> None:
    add_server(router, window, {})
    window.execute("heavy::t", rows(size))


def direct_result(router: Router, window: Client, size: int) -> None:
    add_server(router, window, {})
    with router.window("connect", "--direct", "heavy") as direct:
        direct.request("tools/call", {"name": "t", "arguments": rows(size)})


def text_result(router: Router, window: Client, size: int) -> None:
    add_server(router, window, {})
    window.execute("heavy::t", text("a line of a log\\n", size))


def large_arguments(router: Router, window: Client, size: int) -> None:
    add_server(router, window, {})
    window.execute("heavy::t", {"padding": "x" * size * MEGABYTE, **text("x", 0)})


def changed_lists(router: Router, window: Client, count: int) -> None:
    resources = [{"uri": f"file:///project/{n}.txt", "name": f"{n}.txt", "description": "A file"} for n in range(count)]
    with ExitStack() as stack:
        windows = [stack.enter_context(router.window()) for _ in range(10)]
        add_server(router, window, {"resources": resources})
        notice = json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
        window.execute("heavy::t", {"line": notice, "times": 1, **text("x", 0)})
        for other in windows:
            other.request("resources/list", {})
        time.sleep(1)


def long_description(router: Router, window: Client, size: int) -> None:
    tool = {"name": "t", "description": "lantern " * (size * MEGABYTE // 8), "inputSchema": ANY_ARGUMENTS}
    add_server(router, window, {"tools": [tool]})
    window.search("lantern")
    window.call("get_tool_schema", {"id": "heavy::t"})
    window.call("tool_stats", {})


def many_servers(router: Router, window: Client, count: int) -> None:
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(router.window())
        router.configure({**router.entries({}), **{f"s{n}": TINY_SERVER for n in range(count)}})
        while not window.call("list_servers", {}).startswith(f"{count + 1} servers, {count + 1} tools"):
            time.sleep(0.5)


def native_call(_router: Router, window: Client, size: int) -> None:
    code = f"return 'a'.repeat({size * MEGABYTE}).indexOf('a'.repeat(1e5) + 'b')"
    refused(window, "router::run_script", {"code": code})


def costly_pattern(router: Router, window: Client, size: int) -> None:
    add_server(router, window, {})
    noise = "".join(random.Random(1).choices("ab", k=100_000))
    result = window.request("tools/call", {"name": "execute_tool", "arguments": {"id": "heavy::t", **text(noise, size)}})
    handle = re.findall(r'"handle":"(\w+)"', result["content"][-1]["text"])[0]
    refused(window, "router::read_result", {"handle": handle, "pattern": "[ab]*a[ab]{900}[cd][ab]{900}"})


def flood(line: str, router: Router, window: Client, count: int) -> None:
    add_server(router, window, {})
    window.execute("heavy::t", {"line": line, "times": count, **text("x", 0)})


# Each load with its unit, and its sizes: the second is ten times the first, or the most that the limits allow.
LOADS: dict[str, tuple[Load, str, list[int]]] = {
    "nothing": (nothing, "s", [5]),
    "a typo in a recursive argument": (deep_typo, "levels", [7, 60]),
    "the signature of a recursive schema": (wide_signature, "fields", [100, 1000]),
    "a structured result": (structured_result, "MB", [30, 64]),
    "a structured result in direct mode": (direct_result, "MB", [30, 64]),
    "a text result": (text_result, "MB", [30, 64]),
    "arguments": (large_arguments, "MB", [6, 60]),
    "changed lists in ten windows": (changed_lists, "resources", [20_000]),
    "a description": (long_description, "MB", [10, 64]),
    "a script in a native call": (native_call, "MB", [8, 80]),
    "a costly pattern": (costly_pattern, "MB", [6, 60]),
    "unread pings": (partial(flood, '{"jsonrpc":"2.0","id":"pNUMBER","method":"ping"}'), "lines", [200_000, 2_000_000]),
    "noise on stdout": (partial(flood, "debug: step NUMBER"), "lines", [200_000, 2_000_000]),
    # Last, since the system is still busy ending these servers when the next load would start.
    "a reload": (many_servers, "servers", [200, 2000]),
}


def stand_by(router: Router, control: Connection) -> None:
    """Calls a tool every few milliseconds until told to stop, and then sends its longest wait."""
    with router.window() as window:
        call = partial(window.execute, "probe::echo", HELLO)
        call()
        control.send("ready")
        waits = [milliseconds(call)]
        while not control.poll(0.002):
            waits.append(milliseconds(call))
        control.send(max(waits))


@contextmanager
def beside_a_bystander(router: Router) -> Iterator[Callable[[], float]]:
    """Yields a function that ends the bystander and returns its longest wait. It is a process, for its own GIL."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=stand_by, args=(router, theirs))
    process.start()
    ours.recv()

    def finish() -> float:
        ours.send("stop")
        return float(ours.recv())

    try:
        yield finish
    finally:
        process.kill()
        process.join()


def peak_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / MEGABYTE


def bystander() -> None:
    for name, (load, unit, sizes) in LOADS.items():
        for size in sizes:
            with serving({}, KEYWORD) as (router, window), beside_a_bystander(router) as finish:
                pid = router.status()["pid"]
                before = peak_mb(pid)
                load(router, window, size)
                report(f"{name}, {size} {unit}", worst_wait_ms=finish(), added_mb=peak_mb(pid) - before)
