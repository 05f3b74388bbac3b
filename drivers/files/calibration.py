"""Calibration files: JSON, named for their kind and date so that none replaces another."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field, TypeAdapter

from calibration.errors import InputError
from calibration.records import Record
from drivers.files.access import naming, read_text, replacing

Kind = TypeVar("Kind", bound=Record)
_RECORDS: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])


def write_calibration(folder: Path, record: Record) -> Path:
    path = folder / f"{record.kind}-{record.date:%Y%m%d-%H%M%S-%f}.json"
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_text(record.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return path


def read_record(path: Path) -> Record:
    with naming(path):
        return _RECORDS.validate_json(read_text(path))


def read_calibration(path: Path, kind: type[Kind]) -> Kind:
    record = read_record(path)
    if not isinstance(record, kind):
        wanted = kind.model_fields["kind"].default
        raise InputError(f"{path}: this is a {record.kind} calibration; give a {wanted} one")
    return record
