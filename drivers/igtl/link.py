"""OpenIGTLink over asyncio streams."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from calibration.errors import InputError
from drivers.igtl.framing import Fault, Framer, Packet

MAX_IMAGE_BYTES = 128 << 20
"""Room for a whole sweep of 16-bit RF."""
_READ_BYTES = 1 << 20

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


async def packets(
    reader: asyncio.StreamReader, *, max_body_bytes: int = MAX_IMAGE_BYTES
) -> AsyncIterator[Packet | Fault]:
    """Everything that a peer sends, in order, until it closes."""
    framer = Framer(max_body_bytes)
    while data := await reader.read(_READ_BYTES):
        for packet in framer.feed(data):
            yield packet
            await asyncio.sleep(0)  # A flood from one peer must not hold up the others.


async def listen(handler: Handler, address: str, port: int) -> asyncio.Server:
    try:
        return await asyncio.start_server(handler, address, port)
    except OSError as error:
        raise InputError(
            f"cannot listen on {address} port {port}: {cause_of(error)}; "
            "stop the program that uses it, or choose another address or port"
        ) from error


async def wait_for_event(event: asyncio.Event, limit_s: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(limit_s):
            await event.wait()


def port_of(server: asyncio.Server) -> int:
    return int(server.sockets[0].getsockname()[1])


def cause_of(error: OSError) -> str:
    """The system's words, in place of asyncio's."""
    if error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return str(error) or "no answer"
