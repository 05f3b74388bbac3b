"""Tells systemd that the service is ready, and then that it is still making progress."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable

FEEDS_PER_TIMEOUT = 4

logger = logging.getLogger(__name__)


def notify(message: str) -> None:
    """As sd_notify(3). Nothing happens outside systemd."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(message.encode(), socket.MSG_DONTWAIT, address)
    except OSError as error:
        logger.warning("cannot notify systemd: %s", error)


async def feed_watchdog(stalled: Callable[[float], str | None]) -> None:
    """Feed it unless `stalled`, given the seconds between feeds, names a part that has stopped."""
    timeout_us = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    if not (ours and timeout_us.isdecimal() and int(timeout_us)):
        return
    period_s = int(timeout_us) / 1e6 / FEEDS_PER_TIMEOUT
    while True:
        if part := stalled(period_s):
            logger.error("%s has stalled, so the watchdog is not fed", part)
        else:
            notify("WATCHDOG=1")
        await asyncio.sleep(period_s)
