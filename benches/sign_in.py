"""How long OAuth takes as the number of signed-in servers grows, against a made-up issuer on loopback."""

import json
import subprocess
import time
from functools import partial
from http.server import BaseHTTPRequestHandler
from statistics import median
from typing import ClassVar
from urllib.parse import parse_qsl, urlencode, urlparse
from urllib.request import ProxyHandler, build_opener

from harness import KEYWORD, ROUTER, TINY_RESULT, Json, Router, listening, median_ms, milliseconds, report, scratch_router


class Service(BaseHTTPRequestHandler):
    """An MCP server that is its own issuer. It takes only the newest token."""

    tokens: ClassVar[int] = 0

    @classmethod
    def expire_token(cls) -> None:
        cls.tokens += 1

    def do_GET(self) -> None:
        url, origin = urlparse(self.path), f"http://{self.headers['Host']}"
        if "oauth-protected-resource" in url.path:
            self.reply(200, {"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        elif "oauth-authorization-server" in url.path:
            endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")}
            self.reply(200, {"issuer": origin, "code_challenge_methods_supported": ["S256"], **endpoints})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.reply(302, {}, Location=f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}")
        else:
            self.reply(405, {})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/registration":
            self.reply(201, {**json.loads(body), "client_id": "bench"})
        elif self.path == "/token":
            self.expire_token()
            self.reply(200, {"access_token": f"token-{self.tokens}", "token_type": "Bearer", "refresh_token": "refresh"})
        elif self.headers["Authorization"] != f"Bearer token-{self.tokens}":
            self.reply(401, {}, **{"WWW-Authenticate": "Bearer"})
        elif "id" in (message := json.loads(body)):
            self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": TINY_RESULT})
        else:
            self.reply(202, {})

    def reply(self, status: int, body: Json, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass


def log_in(router: Router, name: str) -> None:
    """Runs `login`, and follows its link as a browser would."""
    command, pipe = [ROUTER, "login", name, "--no-open"], subprocess.PIPE
    with subprocess.Popen(command, env=router.env, text=True, stdin=subprocess.DEVNULL, stdout=pipe, stderr=subprocess.STDOUT) as login:
        for line in login.stdout or []:
            if line.startswith("http://127.0.0.1:"):
                build_opener(ProxyHandler({})).open(line.strip()).close()
    assert login.returncode == 0, line


def signing_in(count: int) -> None:
    with listening(Service) as origin, scratch_router(KEYWORD) as router:
        router.isolate()
        names = [f"s{n}" for n in range(count)]
        router.configure({name: {"url": f"{origin}/mcp", "protocol": "2025-11-25"} for name in names})
        logins = [milliseconds(partial(log_in, router, name)) for name in names]
        with router.window() as window:
            request = {"name": "execute_tool", "arguments": {"id": f"{names[-1]}::t", "arguments": {}}}
            call = partial(window.request, "tools/call", request)

            def call_with_refresh() -> None:
                Service.expire_token()
                call()

            call()
            while "| starting |" in window.call("list_servers", {}):
                time.sleep(0.05)
            times = {"call": median_ms([call] * 20), "refresh": median_ms([call_with_refresh] * 20)}
        logout = median_ms(partial(router.run, "logout", name) for name in names[-5:])
        report(f"{count} signed-in servers, ms", login=median(logins[-5:]), **times, logout=logout)
