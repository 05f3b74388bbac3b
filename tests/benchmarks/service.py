"""Slice in to pose out over sockets, and peak memory, with the simulator on the same cores.

The simulated scanner stamps each slice as it sends it, and a pose carries the stamp of its newest
slice, so a pose's latency is the time at which the console first sees that stamp, less the stamp.
"""

import asyncio
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.hardware_in_loop.rig import console_on, program, until

SECONDS = 30.0
PATIENT = "--seed", 1, "--side", "left", "--breathing-mm", 12
TARGET_P95_MS = 25
TARGET_MB = 1000


async def measure(folder, seconds):
    plan, config = folder / "plan.nii.gz", folder / "service.toml"
    scanner = "simulate", "scanner", "--port", 0, *PATIENT, "--save-plan", plan
    async with program(*scanner) as (_, scanner_port):
        config.write_text(
            f'state_dir = "state"\n[scanner]\nprobe = "4dc7"\n'
            f"port = {scanner_port}\n[console]\nport = 0\n[web]\nport = 0"
        )
        async with (
            program("serve", "--config", config, "--plan", plan, "--side", "left") as (_, port),
            console_on(port) as console,
        ):
            await until(lambda: console.surfaces, limit_s=300, explain=lambda: console.guidance)
            console.log.clear()
            await asyncio.sleep(seconds)
        # Of the children, only the service has ended so far. Linux counts in KiB.
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    first_seen_s = {m.timestamp: m.arrival_s for m in reversed(console.received("TRANSFORM"))}
    epoch_s = time.time() - time.monotonic()
    return [1000 * (epoch_s + at_s - stamp_s) for stamp_s, at_s in first_seen_s.items()], peak_mb


def verdict(value, target):
    return f"(target under {target}, {'met' if value < target else 'MISSED'})"


def main():
    seconds = float(sys.argv[1]) if sys.argv[1:] else SECONDS
    with tempfile.TemporaryDirectory() as folder:
        latencies_ms, peak_mb = asyncio.run(measure(Path(folder), seconds))
    median_ms, p95_ms, worst_ms = np.percentile(latencies_ms, [50, 95, 100])
    print(
        f"Slice in to pose out: median {median_ms:.1f} ms, p95 {p95_ms:.1f} ms "
        f"{verdict(p95_ms, TARGET_P95_MS)}, worst {worst_ms:.0f} ms; "
        f"{len(latencies_ms) / seconds:.1f} poses a second, simulated"
    )
    print(f"Service's peak memory: {peak_mb:.0f} MB {verdict(peak_mb, TARGET_MB)}")


if __name__ == "__main__":
    main()
