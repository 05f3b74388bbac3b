"""`sweepguide plan`: lists and draws the structures in a plan, and those that would be used."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from appliance.cli.options import JsonOption, KidneyOption, TumourOption, new_app, print_json
from calibration.errors import InputError
from calibration.transforms import apply
from drivers.files.access import naming
from drivers.files.plan_picture import draw_structures
from drivers.files.structures import read_structures
from drivers.imaging.kidneys import require_millimetres
from drivers.imaging.selection import choose_plan
from drivers.imaging.structures import Structure
from drivers.imaging.surfaces import cropped, mask_volume_ml

app = new_app()


class SideName(StrEnum):
    left = "left"
    right = "right"


@app.command()
def plan(
    file: Annotated[Path, typer.Argument(help="A segmentation, a mesh, or a folder of them.")],
    side: Annotated[
        SideName | None,
        typer.Option(case_sensitive=False, help="Also show what would be used for this side."),
    ] = None,
    kidney: KidneyOption = None,
    tumour: TumourOption = None,
    picture: Annotated[
        Path | None, typer.Option(help="The PNG to draw; by default FILE's name with .png, here.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List and draw the structures in a plan."""
    if (kidney or tumour) and side is None:
        raise InputError(f"{file}: --kidney and --tumour choose for one side; give --side too")
    structures = read_structures(file)
    with naming(file):
        require_millimetres("it", np.concatenate([one.corners_mm for one in structures]))
        rows = [_row(one) for one in structures]
        surfaces = {}
        if side:
            chosen = choose_plan(structures, side=side.value, kidney=kidney, tumour=tumour)
            surfaces = chosen.structures
    used = {name: round(one.volume_ml, 1) for name, one in surfaces.items()}
    picture = picture or Path(f"{file.resolve().name}.png")
    draw_structures(picture, structures, surfaces)
    if as_json:
        print_json({"structures": rows, "used_ml": used, "picture": str(picture)})
        return
    print(f"{'Label':>5} {'ml':>8}  {'Centre (R, A, S), mm':<26}Name")
    for one, row in zip(structures, rows, strict=True):
        name = "".join(filter(str.isprintable, one.name or ""))
        print(f"{one.label or '':>5} {row['volume_ml']!s:>8}  {row['centre_mm']!s:<26}{name}")
    if used:
        sent = ", ".join(f"{name} ({volume_ml} ml)" for name, volume_ml in used.items())
        print(f"For the {side} side, consoles get: {sent}")
    print(f"Drawn in {picture}")


def _row(structure: Structure) -> dict[str, object]:
    mask = cropped(structure.make_mask())
    centre_ijk = np.argwhere(mask.voxels).mean(axis=0)[::-1]
    return {
        "name": structure.name,
        "label": structure.label,
        "colour": structure.colour,
        "volume_ml": round(mask_volume_ml(mask), 1),
        "centre_mm": apply(mask.ijk_to_ras, centre_ijk).round(1).tolist(),
    }
