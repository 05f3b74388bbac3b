"""Slice in to pose out over sockets, and peak memory, with the simulator on the same cores."""

import asyncio
import re
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np

from calibration.probe import BUILT_IN_PROBES, Sampling
from simulators.cases import random_case, write_case
from tests.hardware_in_loop.rig import console_on, program, until

SECONDS = 30.0
SAMPLING_HZ = {"small": 0.625e6, "usual": None, "ten-times": 25e6}
"""The usual patient breathes and is simulated live; the others are still, and replayed."""
TARGET_P95_MS = 25
TARGET_MB = 1000


@asynccontextmanager
async def tracking(folder, size):
    """The service's process and a console, once there are surfaces."""
    plan, config, probe = folder / "plan.nii.gz", folder / "service.toml", "4dc7"
    source = "--seed", 1, "--side", "left", "--breathing-mm", 12, "--save-plan", plan
    if frequency_hz := SAMPLING_HZ[size]:
        sampling = {"sampling": Sampling(frequency_hz=frequency_hz)}
        case = random_case(1, side="left", probe=BUILT_IN_PROBES[probe].model_copy(update=sampling))
        write_case(folder, case, sweeps=2)
        probe = folder / "probe.toml"
        source = "--replay", folder / "sweep.igs.mha", "--probe", probe
    serve = "serve", "--config", config, "--plan", plan, "--side", "left"
    async with program("simulate", "scanner", "--port", 0, *source) as (_, scanner_port):
        config.write_text(
            f'state_dir = "state"\nscanner = {{probe = "{probe}", port = {scanner_port}}}\n'
            "console.port = 0\nweb.port = 0"
        )
        async with program(*serve) as (service, port), console_on(port) as console:
            await until(lambda: console.surfaces, limit_s=300, explain=lambda: console.guidance)
            yield service, console


async def latencies_ms(console, seconds):
    """From a slice's stamp, which is when it was sent, to the first pose that carries it."""
    console.log.clear()
    await asyncio.sleep(seconds)
    assert console.received("TRANSFORM"), f"nothing was tracked: {console.guidance}"
    offset_s, poses = time.time() - time.monotonic(), reversed(console.received("TRANSFORM"))
    return list(
        {m.timestamp: 1000 * (m.arrival_s + offset_s - m.timestamp) for m in poses}.values()
    )


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


async def measure(folder, size, seconds):
    async with tracking(folder, size) as (service, console):
        return await latencies_ms(console, seconds), peak_mb(service)


def verdict(value, target):
    return f"(target under {target}, {'met' if value < target else 'MISSED'})"


def main():
    seconds = float(sys.argv[1]) if sys.argv[1:] else SECONDS
    for size in SAMPLING_HZ:
        with tempfile.TemporaryDirectory() as folder:
            poses_ms, memory_mb = asyncio.run(measure(Path(folder), size, seconds))
        median_ms, p95_ms, worst_ms = np.percentile(poses_ms, [50, 95, 100])
        print(
            f"Slice in to pose out, {size}: median {median_ms:.1f} ms, p95 {p95_ms:.1f} ms "
            f"{verdict(p95_ms, TARGET_P95_MS)}, worst {worst_ms:.0f} ms; "
            f"{len(poses_ms) / seconds:.1f} poses a second; "
            f"peak {memory_mb:.0f} MB {verdict(memory_mb, TARGET_MB)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
