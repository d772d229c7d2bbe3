"""A 2026-07-28 server on the official Python SDK, whose tool needs an answer from the user."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("greeter")
runs = 0


class Person(BaseModel):
    name: str


def who() -> Elicit[Person]:
    return Elicit("Who is there?", Person)


@server.tool()
def greet(person: Annotated[Person, Resolve(who)], context: Context) -> str:
    """Greet the user by name."""
    global runs
    runs += 1
    return f"Hello {person.name}, run {runs}, over {context.protocol_version}"


server.run()
