"""Finds a probe by its built-in name, its TOML profile or its Plus configuration."""

import tomllib
from pathlib import Path

from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES, Probe
from drivers.files.access import naming, read_text
from drivers.files.plus_probe import probe_from_plus


def read_probe(name_or_path: str | Path) -> Probe:
    if built_in := BUILT_IN_PROBES.get(str(name_or_path).lower()):
        return built_in
    path = Path(name_or_path)
    with naming(path):
        if not path.exists():
            raise InputError(
                f"there is no such probe or file; give {', '.join(BUILT_IN_PROBES)}, "
                "a TOML profile or a Plus device-set XML"
            )
        if path.suffix.lower() == ".xml":
            return probe_from_plus(path)
        try:
            profile = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"this is not a TOML profile: {error}; write `key = value`, with decimal points"
            ) from error
        return Probe.model_validate(_lower_case(profile))


def _lower_case(table: dict[str, object], depth: int = 1) -> dict[str, object]:
    """Letter case means nothing in a profile's keys or in its kind of array."""
    lowered: dict[str, object] = {}
    for written_key, value in table.items():
        key = written_key.lower()
        if key in lowered:
            raise InputError(f"{key} is given twice; remove one")
        if isinstance(value, dict) and depth:
            value = _lower_case(value, depth - 1)
        lowered[key] = value.lower() if key == "kind" and isinstance(value, str) else value
    return lowered
