"""Finds a material by its built-in name or its TOML file, and writes such files."""

import tomllib
from pathlib import Path

import tomli_w

from calibration.errors import InputError
from drivers.files.access import naming, read_text, replacing
from drivers.imaging.materials import MATERIALS, Material


def read_material(name_or_path: str) -> Material:
    if built_in := MATERIALS.get(name_or_path.lower().replace("fibre", "fiber")):
        return built_in
    path = Path(name_or_path)
    remedy = f"give {', '.join(MATERIALS)}, or a file from `sweepguide learn`"
    with naming(path):
        if not path.exists():
            raise InputError(f"there is no such material or file; {remedy}")
        try:
            return Material.model_validate(tomllib.loads(read_text(path)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"this is not TOML: {error}; {remedy}") from error


def write_material(path: Path, material: Material) -> None:
    with replacing(path) as scratch:
        scratch.write_text(tomli_w.dumps(material.model_dump()), encoding="utf-8")
