"""`sweepguide instrument`: the instrument's tip and axis in each sweep or volume."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from appliance.cli.options import JsonOption, new_app, print_json
from appliance.guidance.instrument.methods import AUTO, METHODS, PUBLISHED, Method
from appliance.guidance.instrument.published.pipeline import Stages
from appliance.guidance.instrument.report import sighting_fields
from appliance.guidance.instrument.sighting import Sighting
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.files.access import naming
from drivers.files.materials import read_material
from drivers.files.probe import read_probe
from drivers.files.sweeps import read_sweeps
from drivers.files.volume import read_volume, require_volume_name, write_volume
from drivers.imaging.materials import MATERIALS
from drivers.imaging.sweep import Sweep
from drivers.imaging.volume import Volume

_HEADER_BYTES = 65536
_LATER_FRAME = re.compile(rb"Seq_Frame0*[1-9]")
"""Plus saves a reconstructed volume as frame 0."""

app = new_app()


@app.command()
def instrument(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Sweeps or volumes.")],
    diameter_mm: Annotated[float, typer.Option(help="The diameter of the shaft.")],
    probe_name: Annotated[
        str | None, typer.Option("--probe", help="The probe; needed for sweeps, not for volumes.")
    ] = None,
    material: Annotated[
        str, typer.Option(help=f"{', '.join(MATERIALS)}, or a learnt file; {AUTO} needs none.")
    ] = "fiberglass",
    method: Annotated[str, typer.Option(help=f"One of {', '.join(METHODS)}.")] = AUTO,
    neighbours: Annotated[
        bool, typer.Option("--neighbours", help="Apply the paper's optional neighbour rules.")
    ] = False,
    labels: Annotated[
        Path | None, typer.Option(help="Write the last label volume here; not with auto.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find a rod-shaped instrument in each sweep or volume, starting from the last."""
    finder = Method(method, diameter_mm, read_material(material), Stages(neighbours=neighbours))
    if method == AUTO and (labels or neighbours):
        raise InputError(f"{AUTO} labels no voxels; add --method {PUBLISHED}")
    if labels:
        require_volume_name(labels)
        if labels.resolve() in [path.resolve() for path in inputs]:
            raise InputError(f"{labels}: this is an input; give the labels another name")
    pictures = _pictures(inputs, read_probe(probe_name) if probe_name else None)
    first = next(pictures)
    finder.warm_up()
    for path, picture in chain([first], pictures):
        began_s = time.perf_counter()
        with naming(path):
            finding = finder.find(picture)
        seconds = time.perf_counter() - began_s
        sighting = _as_reported(finding.sighting, picture)
        if as_json:
            print_json(sighting_fields(sighting) | {"seconds": seconds})
        else:
            print(f"{path}: {_text(sighting)}")
    if labels and finding.labels:
        write_volume(labels, finding.labels)


def _pictures(paths: list[Path], probe: Probe | None) -> Iterator[tuple[Path, Sweep | Volume]]:
    for path, is_sequence in [(path, _is_sequence(path)) for path in paths]:
        if not is_sequence:
            yield path, read_volume(path)
        elif probe is None:
            raise InputError(f"{path}: this is a sweep of scanlines; say which --probe took it")
        else:
            yield from ((path, sweep) for sweep in read_sweeps(path, probe))


def _is_sequence(path: Path) -> bool:
    """Sweeps and volumes share their formats; only a sweep's header tells of a second frame."""
    with naming(path), path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    return path.suffix.lower() == ".vol" or bool(_LATER_FRAME.search(header))


def _as_reported(sighting: Sighting | None, picture: Sweep | Volume) -> Sighting | None:
    """In Transducer for a sweep."""
    if sighting is None or isinstance(picture, Volume):
        return sighting
    to_transducer = np.linalg.inv(picture.transducer_to_reference)
    return replace(sighting, rod=sighting.rod.transformed(to_transducer))


def _text(sighting: Sighting | None) -> str:
    if sighting is None:
        return "no instrument found"
    tip = ", ".join(f"{value:.1f}" for value in sighting.rod.tip_mm)
    direction = ", ".join(f"{value:.3f}" for value in sighting.rod.direction)
    caveat = "; it runs out of sight, so the tip may be further on" if sighting.at_edge else ""
    return f"tip at ({tip}) mm, pointing along ({direction}){caveat}"
