"""Decides who may speak to the appliance, before any route sees the request."""

import hmac
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
COOKIE = "sweepguide"
SIGN_IN_PATH = "/api/sign-in"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Guard:
    """Host and Origin are checked on loopback too: any site in a bedside browser can aim there."""

    def __init__(self, app: ASGIApp, hosts: Iterable[str], token: str | None) -> None:
        self._app, self._token = app, token
        self._hosts = {*LOOPBACK_NAMES, *hosts}
        # Browsers keep this in place of the token. It outlives a restart, but not a new token.
        self._ticket = hmac.new((token or "").encode(), b"page", "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if _is_public(scope["path"]) else "no-store"
                MutableHeaders(scope=message).update({**HEADERS, "Cache-Control": caching})
            await send(message)

        answer = self._own_answer(HTTPConnection(scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _own_answer(self, request: HTTPConnection) -> Response | None:
        scope, host = request.scope, request.headers.get("host", "").lower()
        if not self._is_ours(host, address=scope["server"][0]):
            return _refusal(403, "this is not the appliance's name; list it in web.hosts")
        own_origin = f"{scope['scheme']}://{host}"
        if request.headers.get("origin", own_origin).lower() != own_origin:
            return _refusal(403, "another site may not use the appliance; open its own page")
        if _is_public(scope["path"]):
            return None
        if not self._is_signed_in(request):
            refusal = _refusal(401, "the token is missing or wrong; give the one in web.token_file")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        if scope["path"] != SIGN_IN_PATH:
            return None
        welcome, secure = Response(status_code=204), scope["scheme"] == "https"
        welcome.set_cookie(COOKIE, self._ticket, httponly=True, secure=secure, samesite="strict")
        return welcome

    def _is_ours(self, host: str, *, address: str) -> bool:
        name, _, port = host.rpartition(":")
        name = name if port.isdigit() else host
        return name in self._hosts or name in (address, f"[{address}]")

    def _is_signed_in(self, request: HTTPConnection) -> bool:
        if self._token is None:
            return True
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(token.strip().encode(), self._token.encode())
        return hmac.compare_digest(request.cookies.get(COOKIE, "").encode(), self._ticket.encode())


def _is_public(path: str) -> bool:
    """The page's own files hold no data, and a browser needs them to ask for the token."""
    return path == "/" or path.startswith("/static/")


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)
