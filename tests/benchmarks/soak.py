"""Many slices, with every fault in turn, through `serve` while it records.

They are sent at ten times the scanner's rate and with half its samples, to last minutes and not an
hour. The patient is still. Usage: soak [SLICES] [SLICES_A_SECOND]
"""

import asyncio
import itertools
import re
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

from drivers.files.volume import write_volume
from drivers.imaging.plan import registration_error_mm
from simulators.cases import random_case
from simulators.console import ConsoleSimulator
from simulators.faults import Fault, Kind
from simulators.scanner import looped
from tests.hardware_in_loop.bedside import PROBE, Bedside, scanning, still_slices
from tests.hardware_in_loop.rig import LOOPBACK, running

FAULT_PERIOD_S, FAULT_S = 6.0, 1.5


class Watch:
    def __init__(self, case, scanner):
        self.case, self.scanner = case, scanner
        self.latencies_ms, self.resources, self.worst_mm = [], [], 0.0

    async def console(self, console):
        true_mm, seen_s = self.case.true_points(), None
        async for message in console.messages():
            at_s = self.scanner.scanned_s
            if message.device_name == "CtToReference" and message.timestamp != seen_s:
                seen_s = message.timestamp
                if at_s % FAULT_PERIOD_S > FAULT_S + 1:  # Faults falsify the stamps.
                    self.latencies_ms.append((at_s, 1000 * (time.time() - seen_s)))
            elif message.device_name == "Tumour" and message.surface:
                shown_mm = {name: one.points_mm for name, one in console.surfaces.items()}
                self.worst_mm = max(self.worst_mm, registration_error_mm(shown_mm, true_mm))

    async def process(self, process):
        while True:
            counts = process.memory_info().rss / 1e6, process.num_fds(), process.num_threads()
            self.resources.append((self.scanner.scanned_s, *counts))
            await asyncio.sleep(0.25)


def early_and_late(rows, length_s):
    """The second fifth, once warm, and the last."""
    rows = np.array(rows)
    fifths = (rows[:, 0] * 5 / length_s).astype(int)
    return rows[fifths == 1, 1:], rows[fifths == 4, 1:]


async def soak(folder, count, rate):
    case = random_case(3, grade="clear", side="left", probe=PROBE)
    write_volume(plan := folder / "plan.nii.gz", case.labels)
    starts_s = np.arange(FAULT_PERIOD_S, count / rate, FAULT_PERIOD_S)
    faults = [Fault(kind, at_s, FAULT_S) for kind, at_s in zip(itertools.cycle(Kind), starts_s)]
    slices = looped(still_slices(case), PROBE)
    async with scanning(slices, slices_per_s=rate, faults=faults) as scanner:
        bedside, watch = Bedside(folder, scanner.port), Watch(case, scanner)
        async with bedside.serving("--plan", plan, "--side", "left"):
            console = await ConsoleSimulator.connect(LOOPBACK, bedside.console_port)
            began_s = time.monotonic()
            async with running(watch.console(console)), running(watch.process(bedside.process)):
                while scanner.scanned_s < count / rate:  # noqa: ASYNC110
                    await asyncio.sleep(0.5)
            took_s = time.monotonic() - began_s
            async with httpx.AsyncClient(trust_env=False) as http:
                metrics = (await http.get(f"http://{LOOPBACK}:{bedside.web_port}/metrics")).text
            console.close()
    print(f"{count} simulated slices, {len(faults)} faults, {count / took_s:.0f} slices a second")
    print(*re.findall(r"^sweepguide_(\w+_total .*)", metrics, re.MULTILINE), sep="; ")
    print(f"Breaches of protocol: {console.problems}")
    print("Lines logged as errors:", bedside.log.read_text().count("<3>"))
    report(watch, count / rate)


def report(watch, length_s):
    early, late = (np.median(part, axis=0) for part in early_and_late(watch.resources, length_s))
    for name, before, after in zip(("MB", "Descriptors", "Threads"), early, late, strict=True):
        print(f"{name}: {before:.0f}, then {after:.0f} ({after / before - 1:+.1%})")
    early, late = (np.percentile(p, [50, 95]) for p in early_and_late(watch.latencies_ms, length_s))
    print(f"Latency, median and p95: {early.round()} ms, then {late.round()} ms")
    print(f"Worst surface shown: {watch.worst_mm:.1f} mm off")


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    rate = float(sys.argv[2]) if sys.argv[2:] else 300.0
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(soak(Path(folder), count, rate))


if __name__ == "__main__":
    main()
