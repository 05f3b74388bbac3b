"""Each fault for 1 to 8 s, on breathing patients, over sockets. Usage: faults [SEED...]"""

import asyncio
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

from simulators.cases import random_case
from simulators.faults import Kind
from tests.hardware_in_loop.bedside import PROBE
from tests.hardware_in_loop.fault_run import ordeals

SEEDS = 101, 102, 103


def main():
    logging.disable(logging.WARNING)
    results = []
    for seed in map(int, sys.argv[1:] or SEEDS):
        case = random_case(seed, breathing_mm=15, probe=PROBE)
        durations_s = np.random.default_rng(seed).uniform(1, 8, len(Kind))
        with tempfile.TemporaryDirectory() as folder:
            timetable = dict(zip(Kind, durations_s, strict=True))
            results += asyncio.run(ordeals(case, Path(folder), timetable))
    print("Simulated. Targets: at most 5 mm off while tracking, and back within 2 sweeps.")
    for kind in Kind:
        some = [one for one in results if one.kind is kind]
        worst_mm = ", ".join(f"{one.worst_mm:.1f}" for one in some)
        sweeps = ", ".join(f"{one.recovery_sweeps:.1f}" for one in some)
        print(f"{kind}: worst {worst_mm} mm; back after {sweeps} sweeps")


if __name__ == "__main__":
    main()
