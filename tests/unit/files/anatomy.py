"""Ellipsoids as organs, and writers for the formats that plans come in."""

import highdicom
import numpy as np
import pydicom
import pyvista
import SimpleITK
from pydicom.sr.coding import Code
from scipy.spatial.transform import Rotation
from skimage.measure import find_contours, marching_cubes

from calibration.transforms import LPS_TO_RAS, apply, compose
from drivers.files.volume import write_volume
from drivers.imaging.volume import Volume

TILT = Rotation.from_rotvec([0.4, 0.3, 0.2]).as_matrix()


class Ellipsoid:
    def __init__(self, centre_mm, radii_mm):
        self.centre_mm, self.radii_mm = np.array(centre_mm, float), np.ones(3) * radii_mm
        self.volume_ml = 4 / 3 * np.pi * self.radii_mm.prod() / 1000

    def distance_mm(self, points_mm):
        """Signed, and exact near the surface."""
        scaled = (points_mm - self.centre_mm) @ TILT / self.radii_mm
        radius = np.linalg.norm(scaled, axis=-1)
        return (radius - 1) * radius / (np.linalg.norm(scaled / self.radii_mm, axis=-1) + 1e-9)

    def normals(self, points_mm):
        slope = (points_mm - self.centre_mm) @ TILT / self.radii_mm**2 @ TILT.T
        return slope / np.linalg.norm(slope, axis=-1, keepdims=True)


# Both kidneys are at negative x, so its sign says nothing about the side.
RIGHT, LEFT = Ellipsoid((-100, 40, 300), (30, 25, 52)), Ellipsoid((-230, 42, 305), (28, 24, 50))
RIGHT_TUMOUR, LEFT_TUMOUR = Ellipsoid((-66, 45, 300), 13), Ellipsoid((-258, 40, 305), 10)
MARGIN = Ellipsoid((-66, 45, 300), 18)


def label_map(shapes, spacing_mm=(1.2, 1.2, 2.0)):
    """`shapes` is (label, ellipsoid) pairs, painted in order."""
    low_mm, high_mm = np.array([-280.3, -10.1, 235.7]), np.array([-40, 90, 370])
    ijk_to_ras = compose(np.diag(spacing_mm), low_mm)
    shape = ((high_mm - low_mm) / spacing_mm).astype(int)[::-1]
    points_mm = apply(ijk_to_ras, np.moveaxis(np.indices(shape)[::-1], 0, -1))
    voxels = np.zeros(shape, np.uint8)
    for label, one in shapes:
        voxels[one.distance_mm(points_mm) < 0] = label
    return Volume(voxels, ijk_to_ras)


def write_labels(path, shapes):
    write_volume(path, label_map(shapes))
    return path


def write_seg_nrrd(path, masks):
    """One layer for each, so that they may overlap."""
    write_volume(path, next(iter(masks.values())))
    image = SimpleITK.GetImageFromArray(np.stack([one.voxels for one in masks.values()], -1), True)
    image.CopyInformation(SimpleITK.ReadImage(path))
    for n, name in enumerate(masks):
        fields = {"Name": name, "Layer": str(n), "LabelValue": "1", "Color": "1 0.5 0"}
        for key, value in fields.items():
            image.SetMetaData(f"Segment{n}_{key}", value)
    SimpleITK.WriteImage(image, path, True)
    return path


def mesh_of(mask, to_file=LPS_TO_RAS):
    points, triangles, _, _ = marching_cubes(mask.voxels, 0.5)
    points_mm = apply(to_file @ mask.ijk_to_ras, points[:, ::-1])
    return pyvista.PolyData.from_regular_faces(points_mm, triangles)


def write_mesh(path, mask, space):
    """Marked as 3D Slicer marks them; an LPS mesh is left unmarked."""
    mesh = mesh_of(mask, np.eye(4) if space == "RAS" else LPS_TO_RAS)
    if space == "RAS" and path.suffix == ".vtp":
        mesh.field_data["SPACE"] = ["RAS"]
    mesh.save(path)
    data, mark = path.read_bytes(), b"3D Slicer output. SPACE=RAS"
    marked = {
        ".stl": mark.ljust(80) + data[80:],
        ".ply": data.replace(b"comment ", b"comment " + mark, 1),
        ".obj": b"# " + mark + b"\n" + data,
        ".vtk": data.replace(b"vtk output", mark, 1),
    }
    if space == "RAS" and path.suffix in marked:
        path.write_bytes(marked[path.suffix])


def dataset(**fields):
    made = pydicom.Dataset()
    made.update(fields)
    return made


def write_rtstruct(path, masks):
    regions, outlines = [], []
    for number, (name, mask) in enumerate(masks.items(), start=1):
        contours = []
        for k, section in enumerate(mask.voxels):
            for rows_columns in find_contours(section, 0.5):
                ijk = np.insert(rows_columns[:-1, ::-1], 2, k, axis=1)
                data = apply(LPS_TO_RAS @ mask.ijk_to_ras, ijk).round(3).ravel().tolist()
                contours.append(dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=data))
        regions.append(dataset(ROINumber=number, ROIName=name))
        outlines.append(dataset(ReferencedROINumber=number, ContourSequence=contours))
    plan = dataset(
        Modality="RTSTRUCT",
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        SOPInstanceUID=pydicom.uid.generate_uid(),
        StructureSetROISequence=regions,
        ROIContourSequence=outlines,
    )
    plan.save_as(path, implicit_vr=True, enforce_file_format=True)


def write_dicom_seg(path, masks):
    ct = pydicom.examples.ct
    first = next(iter(masks.values()))
    volume = highdicom.Volume(
        np.stack([one.voxels for one in masks.values()], -1),
        (LPS_TO_RAS @ first.ijk_to_ras)[:, [2, 1, 0, 3]],
        "PATIENT",
        frame_of_reference_uid=ct.FrameOfReferenceUID,
        channels={"SegmentNumber": list(range(1, len(masks) + 1))},
    )
    tissue = Code("85756007", "SCT", "Tissue")
    segments = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(masks, start=1)
    ]
    identity = highdicom.UID(), 1, highdicom.UID(), 1, "test", "test", "1", "1"
    highdicom.seg.Segmentation([ct], volume, "BINARY", segments, *identity).save_as(path)
