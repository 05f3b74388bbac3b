"""Point lists: 3D Slicer's markups, and x, y, z tables."""

import json
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from calibration.arrays import Points
from calibration.errors import InputError
from calibration.transforms import LPS_TO_RAS, apply
from drivers.files.access import naming, read_text, replacing
from drivers.files.point_tables import fcsv_points, table_points

MAX_COORDINATE_MM = 10_000.0
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/"
    "Resources/Schema/markups-schema-v1.0.3.json#"
)


class _ControlPoint(BaseModel):
    position: tuple[FiniteFloat, FiniteFloat, FiniteFloat] | Literal[""] | None = None
    status: str = Field(default="defined", alias="positionStatus")


class _Markup(BaseModel):
    system: Literal["LPS", "RAS"] = Field(default="LPS", alias="coordinateSystem")
    units: Literal["mm"] | tuple[Literal["mm"], str, str] = Field("mm", alias="coordinateUnits")
    points: list[_ControlPoint] = Field(default=[], alias="controlPoints")

    def points_mm(self) -> Points:
        placed = [one.position for one in self.points if one.position and one.status == "defined"]
        points_mm = np.reshape(np.array(placed, dtype=float), (-1, 3))
        return apply(LPS_TO_RAS, points_mm) if self.system == "LPS" else points_mm


class _Markups(BaseModel):
    markups: list[_Markup] = Field(min_length=1)


def read_points(path: Path) -> Points:
    """Shape (n, 3), in RAS."""
    path = Path(path)
    with naming(path):
        text = read_text(path)
        if path.suffix.lower() == ".json":
            markups = _Markups.model_validate_json(text).markups
            points_mm = np.concatenate([markup.points_mm() for markup in markups])
        else:
            points_mm = (fcsv_points if path.suffix.lower() == ".fcsv" else table_points)(text)
        if len(points_mm) == 0:
            raise InputError("it holds no points; give markups, or rows of x, y and z")
        if not np.abs(points_mm).max() <= MAX_COORDINATE_MM:
            raise InputError("a point is over 10 m away; give millimetres")
        return points_mm


def write_points(path: Path, points_mm: Points) -> None:
    """Write RAS points as Slicer markups, or as a table if the name ends in `.csv`."""
    path = Path(path)
    if path.suffix.lower() == ".csv":
        text = "x,y,z\n" + "".join(f"{x},{y},{z}\n" for x, y, z in points_mm.tolist())
    elif path.suffix.lower() == ".json":
        points = [
            {"label": f"P{index}", "position": position}
            for index, position in enumerate(apply(LPS_TO_RAS, points_mm).tolist())
        ]
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}
        text = json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1)
    else:
        raise InputError(f"{path}: unknown format; end the name in .mrk.json or .csv")
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
