"""What a console shows of a breathing patient: a recording over sockets, then simulations."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from drivers.imaging.plan import registration_error_mm
from tests.hardware_in_loop import wire
from tests.hardware_in_loop.rig import ScannerPort, console_on, program, until
from tests.trials import SWEEPS, Followed, draw, follow, recorded_breathing

FIRST_SEED = 400_000
SWEEPS_EACH = 8


async def over_sockets(folder):
    slices, _, _, true_points = recorded_breathing()
    config, plan = folder / "service.toml", SWEEPS / "kidney-breathing" / "plan.nii.gz"
    async with ScannerPort() as port:
        config.write_text(
            f'state_dir = "state"\n[scanner]\nprobe = "{SWEEPS / "probe.toml"}"\n'
            f"port = {port.port}\n[console]\nport = 0\n[web]\nport = 0\n"
        )
        serve = "serve", "--config", config, "--plan", plan, "--side", "right"
        async with program(*serve) as (_, console_port), console_on(console_port) as console:
            await until(lambda: port.connections, limit_s=300)
            await asyncio.sleep(1)
            shown, began_s = [], time.monotonic()
            for number, one in enumerate(slices):
                await asyncio.sleep(began_s + number / 30 - time.monotonic())
                shown.append({name: mesh.points_mm for name, mesh in console.surfaces.items()})
                await port.send(wire.motor_slice(one.echoes, one.motor_angle_deg, one.volume_index))
    followed = Followed.of(
        [
            registration_error_mm(points, true_points(number)) if len(points) == 2 else np.nan
            for number, points in enumerate(shown)
        ]
    )
    first_seen_s = {m.timestamp: m.arrival_s for m in reversed(console.received("TRANSFORM"))}
    epoch_s = time.time() - time.monotonic()
    latencies_ms = [1000 * (epoch_s + at_s - stamp_s) for stamp_s, at_s in first_seen_s.items()]
    visible_s = followed.visible * len(followed.errors_mm) / 30
    print(
        f"Recording, over sockets: {followed}; {len(first_seen_s) / visible_s:.0f} poses a second, "
        f"p95 latency {np.percentile(latencies_ms, 95):.1f} ms"
    )


def simulated(seed):
    case = draw("breathing", seed)
    slices = map(case.slice_at, range(SWEEPS_EACH * case.probe.motor.frames))
    return follow(slices, case.plan, case.probe.motor, lambda n: case.true_points(n / 30))


def main():
    if SWEEPS.is_dir():
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(over_sockets(Path(folder)))
    patients = [simulated(FIRST_SEED + n) for n in range(int(sys.argv[1]) if sys.argv[1:] else 20)]
    if patients:
        errors_mm = np.concatenate([one.errors_mm for one in patients])
        print(
            f"{len(patients)} simulated patients: {Followed(errors_mm)}; over 5 mm at "
            f"{np.sum(errors_mm > 5)} of {len(errors_mm)} slices; "
            f"least visible {min(one.visible for one in patients):.0%}"
        )


if __name__ == "__main__":
    main()
