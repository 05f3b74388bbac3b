"""Each file command as a whole process, warm, with its peak memory."""

import os
import statistics
import subprocess
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

from tests.conftest import SWEEPGUIDE


def run(arguments, folder):
    began_s = time.perf_counter()
    with subprocess.Popen(
        [*SWEEPGUIDE, *arguments.split()], cwd=folder, stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - began_s, usage.ru_maxrss * 1024 / 1e6


REGISTER = "--plan plan.nii.gz --side left --probe 4dc7"
COMMANDS = {
    "--help": 0.3,
    "convert sweep.igs.mha out.nrrd --probe 4dc7": 2,
    "convert sweep.igs.mha out.mha --probe 4dc7 --slices": None,
    "plan plan.nii.gz --side left": None,
    f"register sweep.igs.mha {REGISTER}": 3,
    f"register ten.igs.mha {REGISTER}": None,
    "instrument sweep.igs.mha --probe 4dc7 --diameter-mm 5": None,
    "instrument ten.igs.mha --probe 4dc7 --diameter-mm 5": None,
}


def write_inputs(folder):
    """In a process of its own, as a child's peak memory starts from its parent's."""
    from calibration.probe import BUILT_IN_PROBES
    from drivers.files.sweeps import write_sweeps
    from simulators.cases import random_case, write_case

    case = random_case(200_100, side="left", probe=BUILT_IN_PROBES["4dc7"], instrument_mm=5.0)
    write_case(folder, case)
    write_sweeps(folder / "ten.igs.mha", map(case.slice_at, range(10 * case.probe.motor.frames)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        writer = Process(target=write_inputs, args=[Path(folder)])
        writer.start()
        writer.join()
        for arguments, limit_s in COMMANDS.items():
            seconds, peaks_mb = zip(*[run(arguments, folder) for _ in range(4)][1:], strict=True)
            usual_s = statistics.median(seconds)
            verdict = (
                f" (limit {limit_s} s, {'met' if usual_s < limit_s else 'MISSED'})"
                if limit_s
                else ""
            )
            print(f"{arguments}: {usual_s:.2f} s{verdict}, {max(peaks_mb):.0f} MB", flush=True)


if __name__ == "__main__":
    main()
