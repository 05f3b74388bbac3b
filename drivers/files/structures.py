"""Finds the structures in a file or folder. Each reader's libraries load only when it is needed."""

from dataclasses import replace
from pathlib import Path

from calibration.errors import InputError
from drivers.files.access import naming
from drivers.imaging.structures import Structure

LABEL_MAP_SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
MESH_SUFFIXES = (".stl", ".ply", ".obj", ".vtk", ".vtp")
MAX_FOLDER_FILES = 5000
_DICOM_MARK_AT = 128


def read_structures(path: Path) -> list[Structure]:
    path = Path(path)
    found = {file: _read_file(file) for file in plan_files(path)}
    if found and all(one is None for one in found.values()):
        raise InputError(
            f"{path}: it is a CT or other DICOM without a segmentation; "
            "give the DICOM-SEG or RTSTRUCT that was made from it"
        )
    structures = [
        structure
        for file, some in found.items()
        for structure in (_named_after(file, some or []) if path.is_dir() else some or [])
    ]
    if not structures:
        raise InputError(f"{path}: it holds no structures; segment the kidney and save it again")
    return structures


def plan_files(path: Path) -> list[Path]:
    with naming(path):
        if not path.is_dir():
            path.stat()
            return [path]
        files = sorted(one for one in path.iterdir() if not one.name.startswith("."))
        if len(files) > MAX_FOLDER_FILES:
            raise InputError(f"it holds over {MAX_FOLDER_FILES} files; give only the plan's")
        return [one for one in files if one.is_file() and (_suffix(one) or _is_dicom(one))]


def _suffix(path: Path) -> str:
    name = path.name.lower()
    return next((one for one in (*LABEL_MAP_SUFFIXES, *MESH_SUFFIXES) if name.endswith(one)), "")


def _is_dicom(path: Path) -> bool:
    if path.suffix.lower() == ".dcm" or not path.is_file():
        return path.is_file()
    with path.open("rb") as stream:
        return stream.read(_DICOM_MARK_AT + 4)[_DICOM_MARK_AT:] == b"DICM"


def _read_file(path: Path) -> list[Structure] | None:
    with naming(path):
        if _suffix(path) in LABEL_MAP_SUFFIXES:
            from drivers.files.label_maps import read_label_map

            return read_label_map(path)
        if _suffix(path) in MESH_SUFFIXES:
            from drivers.files.meshes import read_meshes

            return read_meshes(path)
        if _is_dicom(path):
            from drivers.files.dicom import read_dicom

            return read_dicom(path)
        raise InputError(
            "this is no kind of plan; give a label map (NIfTI, NRRD, MetaImage), a DICOM-SEG or "
            "RTSTRUCT, a mesh (STL, PLY, OBJ, VTK, VTP), or a folder of them"
        )


def _named_after(file: Path, structures: list[Structure]) -> list[Structure]:
    """In a folder, a file of one mask lends it its name."""
    if len(structures) != 1 or not structures[0].is_unnamed:
        return structures
    return [replace(structures[0], name=file.name[: -len(_suffix(file)) or None], label=None)]
