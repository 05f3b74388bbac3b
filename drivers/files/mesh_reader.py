"""A program that prints a mesh file's triangles as arrays. VTK's readers crash on damaged files."""

import io
import sys
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

READERS = {
    ".stl": vtkSTLReader,
    ".ply": vtkPLYReader,
    ".obj": vtkOBJReader,
    ".vtk": vtkPolyDataReader,
    ".vtp": vtkXMLPolyDataReader,
}


def main(path: Path) -> None:
    reader = READERS[path.suffix.lower()]()
    reader.SetFileName(str(path))
    faults = []
    reader.AddObserver("ErrorEvent", lambda _, event: faults.append(event))
    triangles = vtkTriangleFilter()
    triangles.SetInputConnection(reader.GetOutputPort())
    triangles.PassVertsOff()
    triangles.PassLinesOff()
    triangles.Update()
    mesh = triangles.GetOutput()
    if faults or mesh.GetNumberOfPolys() == 0:
        sys.exit(1)
    space = reader.GetOutput().GetFieldData().GetAbstractArray("SPACE")
    groups = mesh.GetCellData().GetArray("GroupIds")
    arrays = io.BytesIO()
    np.savez(
        arrays,
        points=vtk_to_numpy(mesh.GetPoints().GetData()),
        triangles=vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3),
        groups=[0] if groups is None else vtk_to_numpy(groups),
        space="" if space is None else str(space.GetValue(0)),
    )
    sys.stdout.buffer.write(arrays.getvalue())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
