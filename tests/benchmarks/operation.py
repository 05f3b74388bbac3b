"""What eight consoles add to the latency, and what `kill -9` costs. Usage: operation [ROUNDS]"""

import asyncio
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from drivers.files.volume import write_volume
from simulators.cases import random_case
from simulators.scanner import looped
from tests.hardware_in_loop.bedside import FRAMES, PROBE, Bedside, last_time_s, scanning
from tests.hardware_in_loop.crowd import crowd
from tests.hardware_in_loop.rig import console_on

TURN_S = 5.4


async def consoles(bedside, rounds):
    """One console and eight take turns, so that other load falls on both alike."""
    latencies_ms, memory_mb = {1: [], 8: []}, {1: [], 8: []}
    for count in (1, 8) * rounds:
        ages_ms = []

        def note(stamp_s, ages_ms=ages_ms):
            ages_ms.append(1000 * (time.time() - stamp_s))

        async with crowd(bedside.console_port, count, note):
            await asyncio.sleep(0.5)
            ages_ms.clear()
            await asyncio.sleep(TURN_S)
            memory_mb[count].append(bedside.process.memory_info().rss / 1e6)
        latencies_ms[count] += ages_ms
    for count, some_ms in latencies_ms.items():
        median_ms, p95_ms = np.percentile(some_ms, [50, 95])
        print(
            f"{count} console(s): median {median_ms:.1f} ms, p95 {p95_ms:.1f} ms, "
            f"{max(memory_mb[count]):.0f} MB (target: eight add under 5 ms)"
        )


async def kills(bedside, rounds):
    lost_s, ready_s, chance = [], [], random.Random(0)
    for _ in range(rounds):
        async with bedside.serving():
            await asyncio.sleep(chance.uniform(0, 4))
            killed_s = time.time()
        newest = max((bedside.state / "recordings").iterdir(), key=lambda one: one.stat().st_mtime)
        lost_s.append(killed_s - last_time_s(newest))
        ready_s.append((bedside.ready_s, bedside.ready_cpu_s))
    clock_s, cpu_s = np.max(ready_s, axis=0)
    print(f"{rounds} kills: at most {max(lost_s):.2f} s not recorded (target under 1)")
    print(f"Ready again in at most {clock_s:.1f} s, {cpu_s:.1f} s of CPU (target under 5)")


async def measure(folder, rounds):
    case = random_case(3, grade="clear", side="left", probe=PROBE)
    write_volume(plan := folder / "plan.nii.gz", case.labels)
    async with scanning(looped([case.slice_at(n) for n in range(2 * FRAMES)], PROBE)) as scanner:
        bedside = Bedside(folder, scanner.port)
        async with bedside.serving("--plan", plan, "--side", "left"):
            async with console_on(bedside.console_port) as console:
                await console.reaches("tracking")
            await consoles(bedside, rounds)
        await kills(bedside, 2 * rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 4))
