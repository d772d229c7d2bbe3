"""The server behind the heavy loads. Its argument is a JSON file with its `tools` and `resources`.

A call sends `line` as often as `times` says, and then a result made of `head`, `item` times `count`, and `tail`.
"""

import json
import sys
from pathlib import Path

OFFERS = json.loads(Path(sys.argv[1]).read_bytes())
CAPABILITIES = {"tools": {"listChanged": True}, "resources": {"listChanged": True}}
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES, "serverInfo": {"name": "heavy"}},
    "tools/list": {"tools": OFFERS.get("tools", [{"name": "t", "inputSchema": {"type": "object"}}])},
    "resources/list": {"resources": OFFERS.get("resources", [])},
}

for request in map(json.loads, sys.stdin):
    if "id" not in request or "method" not in request:
        continue
    if request["method"] == "tools/call":
        order = request["params"]["arguments"]
        for first in range(0, order.get("times", 0), 1000):
            numbers = range(first, min(first + 1000, order["times"]))
            print(*(order["line"].replace("NUMBER", str(number)) for number in numbers), sep="\n")
        result = order.get("head", '{"content":[]}') + order.get("item", "") * order.get("count", 0)
        result += order.get("tail", "")
    else:
        result = json.dumps(RESULTS.get(request["method"], {}))
    print(f'{{"jsonrpc":"2.0","id":{request["id"]},"result":{result}}}', flush=True)
