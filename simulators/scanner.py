"""A scanner on a real socket: it streams slices, whole sweeps or 2-D frames to its clients."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyigtl

from calibration.probe import Probe
from drivers.igtl.codec import encode
from drivers.igtl.link import listen, packets, port_of
from drivers.imaging.sweep import Slice
from simulators.faults import Fault, FaultyLink, Kind

SLICES_PER_S = 30.0
DEVICE = "Scanlines"
MAX_BACKLOG_BYTES = 16 << 20
"""Like PlusServer, it skips frames for a client that is behind."""

Frame = Sequence[Slice]
"""What one IMAGE holds: a slice, or a whole sweep."""


def image_of(frame: Frame, probe: Probe, timestamp_s: float) -> bytes:
    """The IMAGE as a scanner sends it, with header v2 only if it needs metadata."""
    geometry, sampling = frame[0].geometry, probe.sampling
    echoes = np.stack([one.echoes for one in frame])
    message = pyigtl.ImageMessage(echoes, timestamp=timestamp_s, device_name=DEVICE)
    if probe.motor and len(frame) == 1:
        message.metadata = {
            "MotorAngleDeg": f"{frame[0].motor_angle_deg:.4f}",
            "VolumeIndex": str(frame[0].volume_index),
        }
    if sampling and geometry.sample_mm != sampling.sample_mm(geometry.samples, None):
        frequency_hz = 1000 * sampling.sound_speed_m_s / (2 * geometry.sample_mm)
        message.metadata["SamplingFrequencyHz"] = repr(float(frequency_hz))
    return encode(message, version=2 if message.metadata else 1)


def frozen(stuck: Frame, live: Frame) -> Frame:
    """The worst freeze: old echoes under new angles and stamps."""
    return [replace(new, echoes=old.echoes) for old, new in zip(stuck, live, strict=False)]


def single_slices(slices: Iterable[Slice]) -> Iterator[Frame]:
    return ([one] for one in slices)


def whole_sweeps(slices: Iterable[Slice]) -> Iterator[Frame]:
    for _, sweep in itertools.groupby(slices, lambda one: one.volume_index):
        yield sorted(sweep, key=lambda one: one.motor_angle_deg)


def looped(slices: Sequence[Slice], probe: Probe) -> Iterator[Slice]:
    """A recording without end, forward then backward, so that motor and breath never jump.

    Only forward for a motor that turns while it fires, as its slices lean the way that it went.
    """
    backward = bool(probe.motor and not probe.motor.continuous)
    volumes, random = itertools.count(), np.random.default_rng(0)
    for one_pass in itertools.cycle([slices, slices[::-1]] if backward else [slices]):
        for _, sweep in itertools.groupby(one_pass, lambda one: one.volume_index):
            volume_index = next(volumes)
            for one in sweep:
                echoes = one.echoes
                if probe.motor and volume_index:
                    # A grey level of noise: exact repeats would be taken for a frozen scanner.
                    echoes = echoes ^ random.integers(0, 2, echoes.shape, np.uint8)
                yield replace(one, echoes=echoes, volume_index=volume_index)


class ScannerSimulator:
    """Scans while it has a client, and stamps each IMAGE with the time at which it is sent."""

    def __init__(
        self,
        frames: Iterator[Frame],
        probe: Probe,
        *,
        slices_per_s: float = SLICES_PER_S,
        faults: Iterable[Fault] = (),
    ) -> None:
        self._frames, self._slices_per_s = frames, slices_per_s
        self.link = FaultyLink[Frame](
            faults, lambda frame, stamp_s: image_of(frame, probe, stamp_s), frozen=frozen
        )
        self.scanned_s = 0.0
        """The clock of the faults' timetable, which stops while nobody is connected."""
        self._clients: set[asyncio.StreamWriter] = set()
        self._watched = asyncio.Event()
        self.newest: Slice | None = None
        """The last slice sent."""

    async def run(self, address: str, port: int, on_listening: Callable[[int], object]) -> None:
        """Stream until the frames run out, or until cancelled."""
        server = await listen(self._accept, address, port)
        on_listening(port_of(server))
        try:
            await self._stream()
            with suppress(OSError):
                for client in list(self._clients):
                    client.close()
                    await client.wait_closed()
        finally:
            server.close()
            for client in self._clients:
                client.transport.abort()
            await asyncio.sleep(0)

    async def _stream(self) -> None:
        due_s = time.monotonic()
        while frame := await asyncio.to_thread(next, self._frames, None):
            unplugged = self.link.suffers(Kind.DISCONNECT, self.scanned_s)
            if not unplugged:
                await self._watched.wait()
            # When late, it carries on from now: a motor cannot hurry.
            due_s = max(due_s, time.monotonic())
            await asyncio.sleep(due_s - time.monotonic())
            due_s += len(frame) / self._slices_per_s
            image = self.link.carry(frame, self.scanned_s, time.time())
            self.scanned_s += len(frame) / self._slices_per_s
            for client in self._clients:
                if unplugged:
                    client.transport.abort()
                elif client.transport.get_write_buffer_size() < MAX_BACKLOG_BYTES:
                    client.write(image)
            self.newest = max(frame, key=lambda one: one.time_s)

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(writer)
        self._watched.set()
        with suppress(OSError):
            async for _ in packets(reader):
                pass
        self._clients.remove(writer)
        writer.transport.abort()
        if not self._clients:
            self._watched.clear()
