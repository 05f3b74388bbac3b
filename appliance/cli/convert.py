"""`sweepguide convert`: scanlines to a volume, or to a stack of pictures."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from appliance.cli.options import ProbeOption, new_app
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.files.access import naming
from drivers.files.probe import read_probe
from drivers.files.sweeps import read_slices, read_sweeps
from drivers.files.volume import require_volume_name, write_volume
from drivers.imaging.conversion import convert_slices, convert_sweep
from drivers.imaging.sweep import Sweep

DEFAULT_SPACING_MM = 0.5

app = new_app()


@app.command()
def convert(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A Plus sequence or an Ultrasonix .vol file.")
    ],
    output: Annotated[Path, typer.Argument(help="A .nrrd, .mha or .nii.gz file to write.")],
    probe: ProbeOption,
    slices: Annotated[
        bool, typer.Option("--slices", help="Write a stack of 2-D images, not a volume.")
    ] = False,
    spacing_mm: Annotated[
        float | None,
        typer.Option(help=f"The voxel or pixel size; {DEFAULT_SPACING_MM} for a volume."),
    ] = None,
    sweep: Annotated[
        int | None, typer.Option(help="Which of several sweeps to convert, counting from 1.")
    ] = None,
) -> None:
    """Scan-convert a sweep file to a volume or to 2-D images."""
    require_volume_name(output)
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"{output}: this would overwrite the input; choose another name")
    if slices:
        summary = _to_pictures(source, output, read_probe(probe), spacing_mm, sweep)
    else:
        spacing_mm = DEFAULT_SPACING_MM if spacing_mm is None else spacing_mm
        summary = _to_volume(source, output, read_probe(probe), spacing_mm, sweep)
    print(f"Wrote {output}: {summary}")


def _to_volume(
    source: Path, output: Path, probe: Probe, spacing_mm: float, number: int | None
) -> str:
    sweeps = read_sweeps(source, probe)
    with naming(source):
        # A recording often starts in mid-sweep.
        fullest = 1 + int(np.argmax([len(one.slices) for one in sweeps]))
        number = fullest if number is None else number
        volume = convert_sweep(_numbered(sweeps, number), spacing_mm=spacing_mm)
    write_volume(output, volume)
    size = " x ".join(map(str, volume.voxels.shape[::-1]))
    which = f"sweep {number} of {len(sweeps)} (see --sweep), " if len(sweeps) > 1 else ""
    return f"{which}{size} voxels of {spacing_mm:g} mm"


def _to_pictures(
    source: Path, output: Path, probe: Probe, spacing_mm: float | None, number: int | None
) -> str:
    if number is None:
        slices = read_slices(source, probe)
    else:
        sweeps = read_sweeps(source, probe)
        with naming(source):
            slices = sorted(_numbered(sweeps, number).slices, key=lambda one: one.time_s)
    with naming(source):
        stack = convert_slices(slices, probe, spacing_mm=spacing_mm)
    write_volume(output, stack)
    count, rows, columns = stack.voxels.shape
    return f"{count} images of {columns} x {rows} pixels"


def _numbered(sweeps: list[Sweep], number: int) -> Sweep:
    if not 1 <= number <= len(sweeps):
        raise InputError(f"it has no sweep {number}; give --sweep from 1 to {len(sweeps)}")
    return sweeps[number - 1]
