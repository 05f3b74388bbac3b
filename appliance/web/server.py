"""Serves the page and the API on the service's own event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from appliance.service.desk import Desk
from appliance.service.web_config import WebConfig
from appliance.web.access import Guard
from appliance.web.app import running_app
from calibration.errors import InputError
from drivers.igtl.link import cause_of

MAX_CONNECTIONS = 128
STOP_LIMIT_S = 1


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the service's: it must empty the consoles before it stops."""
        yield


@asynccontextmanager
async def serve_web(desk: Desk, web_config: WebConfig) -> AsyncIterator[str]:
    """Serve for the length of the block, and give the page's address."""
    token = web_config.read_token()
    with _listening(web_config) as listener:
        async with running_app(desk) as app:
            server = _Server(_settings(Guard(app, web_config.hosts, token), web_config))
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield web_config.model_copy(update={"port": listener.getsockname()[1]}).url
            finally:
                server.should_exit = True
                await serving


def _listening(config: WebConfig) -> socket.socket:
    family = socket.AF_INET6 if config.bind.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(config.bind), config.port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot serve the page on {config.bind} port {config.port}: {cause_of(error)}; "
            "stop the program that uses it, or change web.bind or web.port"
        ) from error
    # Connections inherit this. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _settings(app: Guard, config: WebConfig) -> uvicorn.Config:
    settings = uvicorn.Config(
        app,
        ssl_certfile=config.certificate_file,
        ssl_keyfile=config.key_file,
        ssl_keyfile_password="",  # Else a locked key would wait for someone to type.
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,  # A plan's file name may be a patient's name.
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=STOP_LIMIT_S,
    )
    try:
        settings.load()
    except OSError as error:
        raise InputError(
            f"{config.certificate_file}, {config.key_file}: TLS cannot use them "
            f"({error.strerror}); give a PEM certificate and its key, without a pass phrase"
        ) from error
    return settings
