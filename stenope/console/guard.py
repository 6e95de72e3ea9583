"""Who may use the console: this machine's user who has its address, and only from its own page."""

import base64
import hashlib
import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stenope.report import viewer

LOOPBACK = "127.0.0.1"

_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def report_headers() -> dict[str, str]:
    """Return the headers for a session's files, which may have come from anywhere.

    A page gets an origin of its own, and may run no script but our reports' own: any other could
    read the token from its address.
    """
    base = viewer.SCRIPT.with_name("base.html").read_text(encoding="utf-8")
    scripts = re.findall("<script>(.*)</script>", base, re.DOTALL)
    scripts.append(viewer.SCRIPT.read_text(encoding="utf-8"))
    digests = (base64.b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    policy = (
        "sandbox allow-scripts; default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        f"script-src {allowed}"
    )
    return {"content-security-policy": policy, "referrer-policy": "no-referrer"}


class Guard:
    """Passes on only the requests that name our own host and origin and begin with the token.

    The token is the first part of every path. A cookie would also go to any other server on this
    machine, whatever its port.

    Attributes:
        url: the page's address.
        launch_url: leads there once. It is what a browser is started with, since a command line is
            open to all of a machine's users.
    """

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._token, self._launch_token = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self._launched = False
        self._hosts = {f"{name}:{port}" for name in (LOOPBACK, "localhost")}
        self.url = f"http://{LOOPBACK}:{port}/{self._token}/"
        self.launch_url = f"http://{LOOPBACK}:{port}/{self._launch_token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        inside = {**scope, "root_path": f"/{self._token}"}
        await self._answerer(scope)(inside, receive, send_with_headers)

    def _answerer(self, scope: Scope) -> ASGIApp:
        headers, given = Headers(scope=scope), scope["path"][1:].partition("/")[0].encode()
        host = headers.get("host")
        if host not in self._hosts or headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("The console answers only its own page.", 403)
        if not self._launched and secrets.compare_digest(given, self._launch_token.encode()):
            self._launched = True
            return RedirectResponse(self.url)
        if not secrets.compare_digest(given, self._token.encode()):
            return PlainTextResponse("Open the whole address that 'stenope console' printed.", 403)
        return self._app
