"""The official Python client, remote-controlled as client.mjs is. Usage: client.py REVISION COMMAND"""

import json
import os
import sys

import anyio
from mcp import Client, StdioServerParameters, types

revision, command = sys.argv[1:]


def say(message):
    print(json.dumps(message), flush=True)


async def elicit(context, params):
    return types.ElicitResult(action="accept", content={"name": "Lovelace"})


async def sample(context, params):
    content = types.TextContent(type="text", text="forty-two")
    return types.CreateMessageResult(role="assistant", model="m", content=content)


async def progress(done, total, message):
    say({"method": "notifications/progress", "params": {"progress": done}})


async def answer(client, method, params):
    if method == "initialize":
        return {"protocolVersion": client.protocol_version, "instructions": client.instructions}
    request = {
        "tools/list": client.list_tools,
        "tools/call": lambda: client.call_tool(**params, progress_callback=progress),
        "prompts/list": client.list_prompts,
        "prompts/get": lambda: client.get_prompt(**params),
        "resources/list": client.list_resources,
        "resources/read": lambda: client.read_resource(**params),
        "completion/complete": lambda: client.complete(types.PromptReference(**params["ref"]), params["argument"]),
    }[method]
    return (await request()).model_dump(mode="json", by_alias=True, exclude_none=True)


async def main():
    async with Client(
        StdioServerParameters(command=command, env=dict(os.environ)),
        mode="auto" if revision == "2026-07-28" else "legacy",
        client_info=types.Implementation(name="python", version="1"),
        elicitation_callback=elicit,
        sampling_callback=sample,
    ) as client:
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            message = json.loads(line)
            if "id" not in message:
                continue
            try:
                say({"id": message["id"], "result": await answer(client, message["method"], message["params"])})
            except Exception as error:
                say({"id": message["id"], "error": repr(error)})


anyio.run(main)
