"""The same work done by independent libraries, for the tests and the benchmarks."""

import numpy as np
import pycpd
from phasepack import phasecong
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkFiltersCore import vtkPolyDataPlaneCutter


def phasepack_congruency(picture):
    """With the parameters of Bartlett 2011, 4.2.2, at 3 pixels a millimetre."""
    result = phasecong(picture, nscale=3, norient=8, minWaveLength=15, mult=2.2, sigmaOnf=0.4, k=7)
    return np.array(result[4])


def pycpd_drift(
    source, target, *, width_mm, stiffness, variance_mm2, tolerance_mm2=1e-3, max_iterations=150
):
    return pycpd.DeformableRegistration(
        X=target,
        Y=source,
        beta=width_mm,
        alpha=stiffness,
        sigma2=variance_mm2,
        tolerance=tolerance_mm2,
        max_iterations=max_iterations,
    ).register()[0]


def vtk_cuts(mesh, planes_to_frame):
    cutter, plane, cuts = vtkPolyDataPlaneCutter(), vtkPlane(), []
    cutter.SetInputData(mesh)
    cutter.SetPlane(plane)
    cutter.InterpolateAttributesOff()
    for pose in planes_to_frame:
        plane.SetOrigin(pose[:3, 3])
        plane.SetNormal(pose[:3, 2])
        cutter.Update()
        cuts.append(mesh.__class__())
        cuts[-1].ShallowCopy(cutter.GetOutput())
    return cuts


def vtk_length_mm(cut):
    return cut.compute_cell_sizes()["Length"].sum() if cut.n_cells else 0.0


def length_mm(outline):
    return np.linalg.norm(outline[:, 1] - outline[:, 0], axis=1).sum()
