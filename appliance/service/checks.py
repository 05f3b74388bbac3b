"""Tries what the service needs, with its own drivers, and says what to fix."""

import asyncio
import os
import shutil
import socket
import ssl
import time
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

from appliance.service.config import Config
from appliance.service.disk import disk_shortage
from appliance.service.posing import STARTING
from appliance.service.tracking import Tracking
from appliance.service.web_config import WebConfig
from calibration.probe import Probe
from drivers.igtl.framing import Fault
from drivers.igtl.intake import Event
from drivers.igtl.link import cause_of
from drivers.imaging.sweep import Slice
from drivers.scanner import Scanner, ScannerLost

SCANNER_LIMIT_S = 8.0
"""Longer than a sweep, and the wait for its start."""
TRACKER_LIMIT_S = 20.0
"""An NDI tracker takes several seconds to reset, and more to start."""
LOOK_PERIOD_S = 0.1
SETTLING_S = 1.0


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    finding: str


def check_port(table: str, address: IPv4Address | IPv6Address, port: int) -> Check:
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    name, place = f"{table} port", f"{address} port {port}"
    try:
        socket.create_server((str(address), port), family=family).close()
    except OSError as error:
        remedy = f"stop the program that uses it, or change {table}.bind or {table}.port"
        return Check(name, False, f"cannot listen on {place} ({cause_of(error)}); {remedy}")
    return Check(name, True, f"{place} is free")


def check_tls(web: WebConfig) -> list[Check]:
    if web.certificate_file is None:
        return []
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(web.certificate_file, web.key_file, password="")
    except OSError as error:
        remedy = "give a PEM certificate and its key, without a pass phrase"
        return [Check("TLS", False, f"{web.key_file}: {error.strerror}; {remedy}")]
    return [Check("TLS", True, "the certificate and its key match")]


def check_disk(config: Config) -> Check:
    folder = next(
        one for one in (config.state_dir, *config.state_dir.parents) if os.access(one, os.F_OK)
    )
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        remedy = "run this as the service's user, or change state_dir"
        return Check("disk", False, f"cannot write in {folder}; {remedy}")
    return check_room(shutil.disk_usage(folder).free, config)


def check_room(free_bytes: float, config: Config) -> Check:
    shortage = disk_shortage(free_bytes, config.recording.min_free_gb)
    return Check("disk", not shortage, shortage or f"{free_bytes / 1e9:.0f} GB are free")


async def check_devices(config: Config, probe: Probe) -> list[Check]:
    trial = _Trial(config, probe)
    async with asyncio.TaskGroup() as group:
        tasks = (
            group.create_task(trial.scanner.run(config.scanner.host, config.scanner.port)),
            group.create_task(trial.tracking.run()),
        )
        start_s = time.monotonic()
        while not trial.is_over(time.monotonic() - start_s):  # noqa: ASYNC110
            await asyncio.sleep(LOOK_PERIOD_S)
        for task in tasks:
            task.cancel()
    checks = [trial.scanner_check()]
    if config.tracker or trial.tracking.fault:
        name, fault = "tracker" if config.tracker else "calibration", trial.tracking.fault
        checks.append(Check(name, not fault, fault or "its tools are seen"))
    return checks


class _Trial:
    def __init__(self, config: Config, probe: Probe) -> None:
        self._motor = probe.motor
        self._pictured = False
        self._fault: str | None = None
        self.tracking = Tracking(config, probe, lambda _: None)
        self.scanner: Scanner = config.scanner.driver(probe, self._take)

    def is_over(self, elapsed_s: float) -> bool:
        limit_s = SETTLING_S if self.scanner.unreachable else SCANNER_LIMIT_S
        scanner_known = self._pictured or elapsed_s > limit_s
        fault = self.tracking.fault
        limit_s = TRACKER_LIMIT_S if fault == STARTING else SETTLING_S
        return scanner_known and (fault is None or elapsed_s > limit_s)

    def scanner_check(self) -> Check:
        if self._pictured:
            return Check("scanner", True, "its pictures fit the probe's profile")
        if self.scanner.unreachable:
            remedy = "start its OpenIGTLink server, and check scanner.host and scanner.port"
            return Check("scanner", False, f"{self.scanner.unreachable}; {remedy}")
        silent = "it answers, but no complete picture came; unfreeze it, and start its motor"
        return Check("scanner", False, self._fault or silent)

    def _take(self, event: Event | ScannerLost) -> None:
        self.tracking.take(event, self.scanner.frame_shape)
        if isinstance(event, Fault):
            self._fault = event.reason
        elif not isinstance(event, ScannerLost):
            self._pictured |= not (self._motor and isinstance(event, Slice))
