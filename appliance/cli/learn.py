"""`sweepguide learn`: the grey levels of a new material or scanner, from a labelled volume."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from appliance.cli.options import JsonOption, new_app, print_json
from appliance.guidance.instrument.greys import field_marked, grey_voxels
from appliance.guidance.instrument.published.classes import learn_material
from calibration.errors import InputError
from drivers.files.access import naming
from drivers.files.materials import write_material
from drivers.files.volume import read_volume
from drivers.imaging.materials import Label

_SAME_GRID_MM = 0.01

app = new_app()


@app.command()
def learn(
    volume_file: Annotated[Path, typer.Argument(metavar="VOLUME", help="An ultrasound volume.")],
    labels_file: Annotated[
        Path, typer.Argument(metavar="LABELS", help="Its labels: 0 blood, 1 tissue, 2 instrument.")
    ],
    output: Annotated[Path, typer.Argument(metavar="OUTPUT", help="The .toml file to write.")],
    as_json: JsonOption = False,
) -> None:
    """Learn a material for `sweepguide instrument --material OUTPUT`."""
    if output.suffix.lower() != ".toml":
        raise InputError(f"{output}: a material is a TOML file; end the name in .toml")
    volume, labels = read_volume(volume_file), read_volume(labels_file)
    with naming(volume_file):
        greys = grey_voxels(volume)
    with naming(labels_file):
        in_place = np.allclose(labels.ijk_to_ras, volume.ijk_to_ras, atol=_SAME_GRID_MM)
        if labels.voxels.shape != greys.shape or not in_place:
            raise InputError(f"its grid is not that of {volume_file}; export it on that volume")
        imaged = field_marked(greys) > 0
        material = learn_material(greys[imaged], labels.voxels[imaged])
    write_material(output, material)
    if as_json:
        print_json(material.model_dump())
    else:
        for label, one in zip(Label, material.classes, strict=True):
            print(f"{label.name.lower()}: {one.mean:.1f} +/- {one.deviation:.1f}")
