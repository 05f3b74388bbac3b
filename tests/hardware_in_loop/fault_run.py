"""Puts a breathing patient's scan through one fault after another, and watches a console."""

import itertools
from dataclasses import dataclass

from appliance.service.config import Config
from appliance.service.service import Service
from drivers.imaging.plan import registration_error_mm
from simulators.console import ConsoleSimulator
from simulators.faults import Fault, Kind
from simulators.scanner import SLICES_PER_S
from tests.hardware_in_loop.bedside import FRAMES, PROBE, scanning
from tests.hardware_in_loop.rig import LOOPBACK, running, until

SWEEP_S = FRAMES / SLICES_PER_S


@dataclass
class Ordeal:
    kind: Kind
    worst_mm: float
    recovery_sweeps: float
    searching_sweeps: float
    """The part of the recovery spent computing a search, which a busy machine stretches."""


class _Watch:
    def __init__(self, case, scanner):
        self.case, self.scanner = case, scanner
        self.worst_mm = self.shown_s = self.searching_s = 0.0

    async def run(self, console):
        async for message in console.messages():
            if message.device_name == "Tumour" and message.surface:
                shown_mm = {name: one.points_mm for name, one in console.surfaces.items()}
                # Against where the kidney is now, so that lag counts as error.
                true_mm = self.case.true_points(self.scanner.newest.time_s)
                self.worst_mm = max(self.worst_mm, registration_error_mm(shown_mm, true_mm))
                # Only a pose from a slice taken after the fault shows that it is over.
                self.shown_s = self.scanner.scanned_s - console.guidance["age_s"]

    def timing(self, search):
        async def timed(*arguments):
            began_s = self.scanner.scanned_s
            await search(*arguments)
            self.searching_s += self.scanner.scanned_s - began_s

        return timed


async def ordeals(case, state_dir, durations_s):
    """Each fault starts as soon as tracking is back from the one before."""
    results = []
    async with scanning(map(case.slice_at, itertools.count())) as scanner:
        link = {"probe": "4dc7", "port": scanner.port}
        config = Config(state_dir=state_dir, scanner=link, console={"port": 0})
        service, watch = Service(config, PROBE, case.plan), _Watch(case, scanner)
        service.desk.worker._search = watch.timing(service.desk.worker._search)
        async with running(service.run()):
            await service.ready.wait()
            console = await ConsoleSimulator.connect(LOOPBACK, service.console_port)
            async with running(watch.run(console)) as watching:
                await until(lambda: watch.shown_s, explain=lambda: console.guidance)
                for kind, duration_s in durations_s.items():
                    fault = Fault(kind, scanner.scanned_s, duration_s)
                    results.append(await _ordeal(fault, watch, console))
                assert not watching.done()
            console.close()
    assert console.problems == []
    return results


async def _ordeal(fault, watch, console):
    scanner = watch.scanner
    scanner.link.faults, watch.worst_mm = [fault], 0.0
    await until(lambda: scanner.scanned_s > fault.end_s)
    watch.searching_s = 0.0
    await until(lambda: watch.shown_s > fault.end_s, explain=lambda: (fault, console.guidance))
    recovery_s = scanner.scanned_s - fault.end_s
    return Ordeal(fault.kind, watch.worst_mm, recovery_s / SWEEP_S, watch.searching_s / SWEEP_S)
