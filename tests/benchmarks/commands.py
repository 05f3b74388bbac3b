"""Each command as a whole process, warm, on small, usual and ten-times input, with peak memory."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from calibration.transforms import compose
from drivers.files.volume import write_volume
from drivers.imaging.volume import Volume
from simulators.cardiac import random_cardiac_scene
from simulators.cases import random_case, write_case
from simulators.scanner import SLICES_PER_S, looped
from tests.conftest import SWEEPGUIDE
from tests.hardware_in_loop.bedside import FRAMES, PROBE, Bedside, scanning

SEED = 200_100
SIZES = "small", "usual", "ten-times"
PLAN = "case/plan.nii.gz --side left"
SWEEP = "case/sweep.igs.mha --probe case/probe.toml"
FILE_COMMANDS = {
    f"convert {SWEEP} out.nrrd --spacing-mm {{spacing_mm}}": 2,
    f"convert {SWEEP} out.mha --slices": None,
    f"plan {PLAN}": None,
    f"register {SWEEP} --plan {PLAN}": 3,
    f"instrument {SWEEP} --diameter-mm 5": None,
    "instrument heart.nrrd --diameter-mm 5 --method em-pca-watershed": None,
    "learn heart.nrrd labels.nrrd material.toml": None,
    "evaluate case --method auto --trials {trials} --out report": None,
    "replay case.mcap": None,
}
"""With the limit in seconds on the usual input."""
OPTIONS = {
    "small": {"spacing_mm": 1.0, "trials": 1},
    "usual": {"spacing_mm": 0.5, "trials": 1},
    "ten-times": {"spacing_mm": 0.3, "trials": 10},
}
# A child's peak memory starts from its parent's, so a small parent stands between.
LAUNCHER = """
import resource, subprocess, sys, time
began_s = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measured(arguments, folder, limit_s=None):
    command = [sys.executable, "-c", LAUNCHER, *SWEEPGUIDE, *arguments.split()]
    runs = [subprocess.run(command, cwd=folder, capture_output=True) for _ in range(4)]
    assert not any(run.returncode for run in runs), runs
    seconds, peaks_kib = zip(*(map(float, run.stdout.split()) for run in runs[1:]), strict=True)
    return f"{timed(statistics.median(seconds), limit_s)}, {max(peaks_kib) * 1024 / 1e6:.0f} MB"


def timed(seconds, limit_s):
    verdict = limit_s and f" (limit {limit_s} s, {'met' if seconds < limit_s else 'MISSED'})"
    return f"{seconds:.2f} s{verdict or ''}"


def finer(volume, times):
    """The same anatomy in thinner slices."""
    thinner = compose([[1, 0, 0], [0, 1, 0], [0, 0, 1 / times]], [0, 0, (1 / times - 1) / 2])
    return Volume(volume.voxels.repeat(times, axis=0), volume.ijk_to_ras @ thinner)


def write_inputs(folder, size):
    """Small has a quarter of the samples and half the heart; ten-times has ten sweeps."""
    times, probe = 10 if size == "ten-times" else 1, PROBE
    if size == "small":
        motor = {"frames": FRAMES // 2, "step_deg": 2 * PROBE.motor.step_deg}
        probe = PROBE.model_copy(
            update={
                "motor": PROBE.motor.model_copy(update=motor),
                "sampling": PROBE.sampling.model_copy(update={"frequency_hz": 1.25e6}),
            }
        )
    case = random_case(SEED, side="left", probe=probe, instrument_mm=5.0)
    write_case(folder / "case", case, sweeps=times)
    write_volume(folder / "case/plan.nii.gz", finer(case.labels, times))
    scene = random_cardiac_scene(SEED)
    for name, volume in ("heart", scene.volume_at()), ("labels", scene.labels_at()):
        if size == "small":
            volume = Volume(volume.voxels[::2], volume.ijk_to_ras * [1, 1, 2, 1])
        write_volume(folder / f"{name}.nrrd", finer(volume, times))


async def beside_the_service(folder):
    """Records a case of each size, and times the commands that talk to the service."""
    case = random_case(SEED, side="left", probe=PROBE)
    async with scanning(looped([case.slice_at(n) for n in range(2 * FRAMES)], PROBE)) as scanner:
        bedside = Bedside(folder, scanner.port)
        plan = folder / "usual/case/plan.nii.gz"
        async with bedside.serving():
            for size, sweeps in zip(SIZES, (2, 4, 40), strict=True):
                await bedside.ask("case", "open", plan, "--side", "left")
                await asyncio.sleep(sweeps * FRAMES / SLICES_PER_S)
                await bedside.ask("case", "close")
                (recording,) = (bedside.state / "recordings").iterdir()
                recording.rename(folder / size / "case.mcap")
            for arguments in f"case open {PLAN}", "status", "doctor", "compile":
                words = f"{arguments} --config {bedside.config}"
                print(f"{arguments}: {await asyncio.to_thread(measured, words, folder / 'usual')}")


def demo(folder, run, limit_s):
    """The kernels are cached in `folder`, so the first run compiles them all."""
    command = [*SWEEPGUIDE, "demo", "--headless", "--seconds", "60"]
    environment, began_s = os.environ | {"NUMBA_CACHE_DIR": str(folder)}, time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        lines = ((time.perf_counter() - began_s, line) for line in process.stdout)
        first_s, _ = next(lines)
        tracking_s = next(seconds for seconds, line in lines if b" s  tracking" in line)
        process.terminate()
        process.communicate()
    print(f"demo, {run}: a line after {first_s:.2f} s, tracking {timed(tracking_s, limit_s)}")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["XDG_CACHE_HOME"] = scratch
        print(f"--help: {measured('--help', folder, 0.3)}")
        for size in SIZES:
            write_inputs(folder / size, size)
        asyncio.run(beside_the_service(folder))
        for arguments, limit_s in FILE_COMMANDS.items():
            print(arguments)
            for size in SIZES:
                words = arguments.format(**OPTIONS[size])
                result = measured(words, folder / size, limit_s if size == "usual" else None)
                print(f"  {size}: {result}", flush=True)
        demo(folder, "first run", 60)
        demo(folder, "later runs", 10)


if __name__ == "__main__":
    main()
