"""The server behind the benchmarks. It lists `echo`, or the tools in the file given, and answers at once."""

import json
import sys
from pathlib import Path
from typing import Any

ECHO = {
    "name": "echo",
    "description": "Repeat a message",
    "inputSchema": {"type": "object", "properties": {"message": {"type": "string"}, "times": {"type": "integer"}}},
}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "tools/call":
        arguments = params.get("arguments", {})
        text = arguments.get("message", "done") * arguments.get("times", 1)
        return {"result": {"content": [{"type": "text", "text": text}]}}
    if method == "tools/list":
        return {"result": {"tools": json.loads(Path(sys.argv[1]).read_bytes()) if sys.argv[1:] else [ECHO]}}
    if method == "initialize":
        identity = {"name": "bench", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": identity}}
    return {"error": {"code": -32601, "message": "method not found"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], request.get("params", {}))}
        print(json.dumps(reply), flush=True)
