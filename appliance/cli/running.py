"""Runs the commands that go on until they are stopped."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress


def run_until_stopped(work: Coroutine[None, None, None], *, seconds: float | None = None) -> None:
    """Run `work` until it ends, `seconds` pass, or SIGTERM or SIGINT comes; let it tidy up."""

    async def run() -> None:
        loop = asyncio.get_running_loop()
        task = asyncio.create_task(work)

        def stop() -> None:
            if not task.cancelling():
                task.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop)
        if seconds is not None:
            loop.call_later(seconds, stop)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(run())
