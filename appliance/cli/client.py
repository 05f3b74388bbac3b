"""Speaks to the running service over its HTTP API."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import httpx
import typer

from appliance.service.config import read_config
from appliance.service.web_config import WebConfig
from calibration.errors import InputError
from drivers.files.access import naming

INSTALLED_CONFIG = Path("/etc/sweepguide/service.toml")
TIME_LIMITS = httpx.Timeout(5.0)

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", help=f"The service's configuration; else {INSTALLED_CONFIG}."),
]


class Unreachable(InputError):
    """Nothing answers at the service's address."""


class Client:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def get(self, route: str) -> Any:
        return self.ask("GET", route)

    def ask(self, method: str, route: str, **options: Any) -> Any:
        """The answer as JSON, or as text if it is not JSON."""
        url = self._http.base_url
        try:
            response = self._http.request(method, route, **options)
        except httpx.TransportError as error:
            raise Unreachable(
                f"no answer from the service at {url} ({error}); "
                "start it, or give its configuration with --config"
            ) from error
        is_json = response.headers.get("content-type", "").startswith("application/json")
        answer = response.json() if is_json and response.content else response.text
        if response.is_success:
            return answer
        if isinstance(answer, dict) and "detail" in answer:
            raise InputError(str(answer["detail"]))
        raise InputError(f"{url} answered {response.status_code}; check that it is sweepguide")


def web_config(path: Path | None) -> WebConfig:
    if path is None and not INSTALLED_CONFIG.exists():
        return WebConfig()
    return read_config(path or INSTALLED_CONFIG).web


@contextmanager
def client_of(web: WebConfig) -> Iterator[Client]:
    token = web.read_token()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # No proxy from the environment may see the token or a plan.
    with httpx.Client(
        base_url=web.url, headers=headers, verify=_trust(web), trust_env=False, timeout=TIME_LIMITS
    ) as http:
        yield Client(http)


def _trust(web: WebConfig) -> ssl.SSLContext:
    """Only the service's own certificate, whichever name it was issued to."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if web.certificate_file:
        with naming(web.certificate_file):
            first, end, _ = web.certificate_file.read_text("latin-1").partition(ssl.PEM_FOOTER)
            context.load_verify_locations(cadata=first + end)
    return context
