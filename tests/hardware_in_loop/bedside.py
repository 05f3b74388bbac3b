"""`sweepguide serve` as systemd would run it, with a scanner that can be steered."""

import asyncio
import os
import socket
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import psutil
from mcap.exceptions import EndOfFile
from mcap.records import Message
from mcap.stream_reader import StreamReader

from appliance.service.case import OpenCase
from appliance.service.case_store import CaseStore
from appliance.service.config import Config
from appliance.service.disk import private_folder
from appliance.service.service import Service
from calibration.probe import BUILT_IN_PROBES
from simulators.scanner import ScannerSimulator, single_slices
from tests.conftest import SWEEPGUIDE
from tests.hardware_in_loop.rig import LOOPBACK, console_on, running, until

PROBE = BUILT_IN_PROBES["4dc7"]
FRAMES = PROBE.motor.frames


class NotifySocket:
    def __init__(self, link):
        self._link, self._heard = link, []
        self.address = link.getsockname()

    @property
    def heard(self):
        while True:
            try:
                self._heard.append(self._link.recv(1000).decode())
            except BlockingIOError:
                return self._heard


@contextmanager
def notify_socket():
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link,
    ):
        link.bind(f"{folder}/notify")
        link.setblocking(False)
        yield NotifySocket(link)


def free_ports(count):
    servers = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports


def last_time_s(recording):
    time_ns = 0
    with recording.open("rb") as file:
        try:
            for record in StreamReader(file).records:
                time_ns = record.log_time if isinstance(record, Message) else time_ns
        except EndOfFile:
            return time_ns / 1e9
    raise AssertionError("the recording of a killed service has an end")


def still_slices(case):
    """Two sweeps, there and back, at half the samples."""
    slices = map(case.slice_at, range(2 * FRAMES))
    return [
        replace(
            one,
            echoes=(echoes := one.echoes[:, ::2].copy()),
            geometry=one.geometry._replace(
                samples=echoes.shape[1], sample_mm=2 * one.geometry.sample_mm
            ),
        )
        for one in slices
    ]


@asynccontextmanager
async def scanning(slices, **options):
    scanner, ports = ScannerSimulator(single_slices(slices), PROBE, **options), []
    async with running(scanner.run(LOOPBACK, 0, ports.append)) as scanner.task:
        (scanner.port,) = await until(lambda: ports)
        yield scanner


def config_for(port, scanner=None, **tables):
    link = {"probe": "4dc7", "port": port, **(scanner or {})}
    return Config(scanner=link, console={"port": 0}, **tables)


@asynccontextmanager
async def serving(port, plan=None, **tables):
    service = Service(config_for(port, **tables), PROBE, plan)
    async with running(service.run()) as task:
        await until(lambda: service.ready.is_set() or task.done(), limit_s=280)
        async with console_on(service.console_port) as console:
            yield service.desk, console


def leave_crashed(state_dir, plan):
    """The stored case of a service that was killed, beside an empty first recording."""
    store, case = CaseStore(state_dir), OpenCase.new(plan, "auto")
    store.claim()
    store.keep(case)
    store.release()
    (private_folder(state_dir / "recordings") / f"{case.id}.mcap").touch()
    return state_dir / "open-case"


class Bedside:
    def __init__(self, folder, scanner_port, tables=""):
        self.config, self.state, self.log = (
            folder / "bedside.toml",
            folder / "state",
            folder / "log",
        )
        self.console_port, self.web_port = free_ports(2)
        self.config.write_text(
            f'state_dir = "state"\n[scanner]\nprobe = "4dc7"\nport = {scanner_port}\n'
            f"[console]\nport = {self.console_port}\n[web]\nport = {self.web_port}\n{tables}"
        )

    @asynccontextmanager
    async def serving(self, *arguments):
        """From the moment that it says it is ready. Whatever is left of it is then killed."""
        with notify_socket() as self.systemd, self.log.open("ab") as log:
            started_s = time.monotonic()
            process = await asyncio.create_subprocess_exec(
                *SWEEPGUIDE,
                *map(str, ("serve", "--config", self.config, *arguments)),
                env={**os.environ, "NOTIFY_SOCKET": self.systemd.address, "JOURNAL_STREAM": "1:1"},
                stderr=log,
            )
            try:
                await until(
                    lambda: "READY=1" in self.systemd.heard or process.returncode, limit_s=280
                )
                assert process.returncode is None, self.log.read_text()
                self.ready_s, self.process = (
                    time.monotonic() - started_s,
                    psutil.Process(process.pid),
                )
                self.ready_cpu_s = sum(self.process.cpu_times()[:2])
                yield process
            finally:
                if process.returncode is None:
                    process.kill()
                await process.wait()

    async def ask(self, *arguments):
        """Run a command that finds the service by its configuration."""
        command = [*SWEEPGUIDE, *map(str, (*arguments, "--config", self.config))]
        return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
