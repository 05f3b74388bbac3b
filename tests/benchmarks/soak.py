"""Many slices, with every fault in turn, through `serve` while it records.

They are sent at ten times the scanner's rate and with half its samples, to last minutes and not an
hour. The patient is still. Usage: soak [SLICES] [SLICES_A_SECOND]
"""

import asyncio
import itertools
import os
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
            work = sum(process.cpu_times()[:2]), os.getloadavg()[0]
            self.resources.append((self.scanner.scanned_s, *counts, *work))
            await asyncio.sleep(0.25)


def in_fifths(rows, length_s):
    rows = np.array(rows)
    fifths = (rows[:, 0] * 5 / length_s).astype(int)
    return [rows[fifths == fifth, 1:] for fifth in range(5)]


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
    parts, latencies = in_fifths(watch.resources, length_s), in_fifths(watch.latencies_ms, length_s)
    memory_mb, descriptors, threads, _, load = np.array([np.median(p, axis=0) for p in parts]).T
    rows = {
        "Memory, MB": memory_mb,
        "Descriptors": descriptors,
        "Threads": threads,
        "Median latency, ms": [np.median(part) for part in latencies],
        "Least latency, ms (5th percentile)": [np.percentile(part, 5) for part in latencies],
        "CPU time, s": [np.ptp(part[:, 3]) for part in parts],
        "The machine's load": load,
    }
    print("In each fifth of the run; the first is the warm-up.")
    for name, values in rows.items():
        print(f"{name}: {', '.join(f'{value:.0f}' for value in values)}")
    print(f"Memory after the warm-up: {memory_mb[-1] / memory_mb[1] - 1:+.1%} (target under 5%)")
    print(f"Worst surface shown: {watch.worst_mm:.1f} mm off")


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    rate = float(sys.argv[2]) if sys.argv[2:] else 300.0
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(soak(Path(folder), count, rate))


if __name__ == "__main__":
    main()
