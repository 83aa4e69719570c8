"""Who may use the demo: anyone on this machine if it listens on loopback, and otherwise only those with its token."""

import ipaddress
import secrets
from dataclasses import dataclass, field

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

REFUSAL = "This demo needs its token. Open the address that it printed when it started, which ends in ?token=..."


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass
class Gate:
    """Stands before every route. Gradio's own login leaves some of them open."""

    local: bool
    """The server listens on loopback alone."""
    token: str = field(default_factory=secrets.token_urlsafe)
    starting: bool = True
    """Gradio starts its queue by a request to itself, which cannot carry the token."""

    def middleware(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            answer = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
            await (answer or app)(scope, receive, send)

        return guarded

    def _answer(self, request: HTTPConnection) -> Response | WebSocketClose | None:
        """None lets the request pass. One that names another host came through a proxy, or from a foreign page."""
        cookie = f"handkb-{request.scope['server'][1]}"  # A browser shares cookies between a host's ports.
        if request.scope["type"] == "http" and self._is_token(request.query_params.get("token", "")):
            welcome = RedirectResponse("./")
            welcome.set_cookie(cookie, self.token, httponly=True)
            return welcome
        if (
            (self.local and is_loopback(request.url.hostname or ""))
            or self._is_token(request.cookies.get(cookie, ""))
            or self._is_token(request.headers.get("authorization", "").removeprefix("Bearer "))
            or (self.starting and request.scope["path"] == "/gradio_api/startup-events")
        ):
            return None
        return PlainTextResponse(REFUSAL, 401) if request.scope["type"] == "http" else WebSocketClose()

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self.token.encode())
