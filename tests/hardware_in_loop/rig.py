"""Peers on loopback sockets that a test can steer."""

import asyncio
import re
import subprocess
import time
from contextlib import asynccontextmanager, suppress

from simulators.console import ConsoleSimulator
from tests.conftest import SWEEPGUIDE

LOOPBACK = "127.0.0.1"
PATIENCE_S = 60


async def until(condition, *, limit_s=PATIENCE_S, explain=lambda: ""):
    deadline_s = time.monotonic() + limit_s
    while not (answer := condition()):
        assert time.monotonic() < deadline_s, f"it never happened {explain()}"
        await asyncio.sleep(0.005)
    return answer


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class ScannerPort:
    """A listening socket that sends exactly the bytes that it is given."""

    def __init__(self):
        self.connections = 0
        self.received = b""
        self._client = None

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, LOOPBACK, 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.hang_up()

    async def send(self, *messages):
        client = await until(lambda: self._client)
        with suppress(ConnectionError):
            client.write(b"".join(messages))
            await client.drain()

    def hang_up(self):
        if self._client:
            self._client.close()
        self._client = None

    async def _accept(self, reader, writer):
        self._client = writer
        self.connections += 1
        with suppress(ConnectionError):
            while data := await reader.read(1000):
                self.received += data
        writer.close()
        if self._client is writer:
            self._client = None


class Console(ConsoleSimulator):
    """The simulated console, reading in the background and keeping a log."""

    def __init__(self, reader, writer):
        super().__init__(reader, writer)
        self.write = writer.write
        self.log = []
        self.ended = False

    async def read(self):
        with suppress(ConnectionError):
            async for message in self.messages():
                message.arrival_s = time.monotonic()
                self.log.append(message)
        self.ended = True

    def received(self, kind, name=None):
        return [m for m in self.log if m.message_type == kind and name in (None, m.device_name)]

    async def reaches(self, state):
        shows = state in ("tracking", "held")
        await self._until(
            lambda: self.guidance.get("state") == state and bool(self.surfaces) == shows
        )

    async def is_told(self, words):
        await self._until(lambda: words in self.guidance.get("reason", ""))

    async def _until(self, condition):
        await until(condition, explain=lambda: self.guidance)


@asynccontextmanager
async def console_on(port):
    console = await Console.connect(LOOPBACK, port)
    try:
        async with running(console.read()):
            yield console
    finally:
        console.close()
    assert console.problems == []


@asynccontextmanager
async def program(*arguments, listens=True):
    """A running `sweepguide` command, and the port that it says it listens on."""
    process = await asyncio.create_subprocess_exec(
        *SWEEPGUIDE, *map(str, arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    try:
        said, port = "", None
        while listens and not port:
            line = await process.stdout.readline()
            assert line, said
            said += line.decode()
            port = re.search(rf"{LOOPBACK} port (\d+)", said)
        yield process, port and int(port[1])
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
