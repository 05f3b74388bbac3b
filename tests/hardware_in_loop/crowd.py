"""Consoles that cost next to nothing, so that what is measured is the appliance."""

import asyncio
import socket
from contextlib import ExitStack, asynccontextmanager

from tests.hardware_in_loop.rig import LOOPBACK

POSE = b"TRANSFORM\0\0\0CtToReference".ljust(32, b"\0")


class _Reader(asyncio.Protocol):
    def __init__(self, on_pose):
        self._on_pose = on_pose

    def data_received(self, data):
        # A pose starts a write, or follows only empty surfaces, so it is not split in practice.
        if (at := data.find(POSE)) >= 0:
            self._on_pose(int.from_bytes(data[at + 32 : at + 40]) / 2**32)


@asynccontextmanager
async def crowd(port, consoles, on_pose):
    """Of several, the first never reads. `on_pose` gets each stamp that any other receives."""
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        if consoles > 1:
            deaf = stack.enter_context(socket.socket())
            deaf.setblocking(False)
            await loop.sock_connect(deaf, (LOOPBACK, port))
        for _ in range(max(consoles - 1, 1)):
            transport, _ = await loop.create_connection(lambda: _Reader(on_pose), LOOPBACK, port)
            stack.callback(transport.abort)
        yield
