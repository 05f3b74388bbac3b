import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
import SimpleITK

from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES, Output, Probe, ScanConverted
from calibration.transforms import rigid_motion, translation
from drivers.files.sequence import Frame, Sequence, read_sequence, write_sequence
from drivers.files.sweeps import read_slices, read_sweeps, transform_fields
from drivers.files.volume import read_volume, write_volume
from drivers.imaging.volume import Volume
from tests.unit.files import scans

PROBE = BUILT_IN_PROBES["4dc7"]
PIXELS = np.random.default_rng(0).integers(0, 4000, (scans.FRAMES, 16, 40), np.uint16)


@pytest.mark.parametrize("suffix", [".igs.mha", ".mhd", ".nrrd", ".nhdr"])
@pytest.mark.parametrize("compressed", [False, True])
def test_sequences_that_itk_wrote_are_read(tmp_path, suffix, compressed):
    image = SimpleITK.GetImageFromArray(PIXELS)
    image.SetMetaData("Seq_Frame0002_Timestamp", "1.5")
    SimpleITK.WriteImage(image, tmp_path / f"a{suffix}", compressed)
    frames = read_sequence(tmp_path / f"a{suffix}").frames
    assert np.array_equal([frame.pixels for frame in frames], PIXELS)
    assert [frame.number("Timestamp") for frame in frames[:3]] == [None, None, 1.5]


def test_a_volume_is_not_taken_for_a_recording(tmp_path):
    write_volume(tmp_path / "plan.nrrd", Volume(PIXELS, np.eye(4)))
    with pytest.raises(InputError, match="plain volume"):
        read_sweeps(tmp_path / "plan.nrrd", PROBE)


def test_nor_is_one_that_plus_reconstructed(tmp_path):
    frames = [Frame(one, {} if n else {"ImageStatus": "OK"}) for n, one in enumerate(PIXELS)]
    fields = {"Kinds": "domain domain domain", "UltrasoundImageOrientation": "MFA"}
    write_sequence(tmp_path / "a.mha", Sequence(frames, fields))
    with pytest.raises(InputError, match="plain volume"):
        read_slices(tmp_path / "a.mha", PROBE)


def test_a_picture_marked_invalid_in_nrrd_is_left_out(tmp_path):
    image = SimpleITK.GetImageFromArray(PIXELS[:3])
    for number, status in enumerate(["OK", "INVALID", "OK"]):
        image.SetMetaData(f"Seq_Frame{number:04d}_Status", status)
    SimpleITK.WriteImage(image, tmp_path / "a.nrrd")
    assert list(read_sequence(tmp_path / "a.nrrd").pictures) == [0, 2]


def test_poses_alone_may_have_no_pixel_type(tmp_path):
    (tmp_path / "a.mha").write_text(
        "ObjectType = Image\nDimSize = 0 0 2\nElementType = MET_OTHER\n"
        "Seq_Frame0001_Timestamp = 1.5\nElementDataFile = LOCAL\n"
    )
    frames = read_sequence(tmp_path / "a.mha").frames
    assert [frame.number("Timestamp") for frame in frames] == [None, 1.5]


def test_a_frame_grabbers_colour_type_is_b_mode(tmp_path):
    path = scans.save(tmp_path / "a.mha", PIXELS, UltrasoundImageType="RGB_COLOR")
    assert len(read_slices(path, PROBE)) == len(PIXELS)


def test_pictures_are_not_scan_converted_twice(tmp_path):
    output = Output(pixel_mm=(0.2, 0.2), size_pixels=(40, 16))
    path = scans.save(tmp_path / "a.mha", PIXELS, UltrasoundImageOrientation="MF")
    with pytest.raises(InputError, match="already scan-converted"):
        read_slices(path, PROBE.model_copy(update={"output": output}))


@pytest.mark.parametrize(("frame", "scale", "face_mm"), [("Image", 0.5, 10), ("Transducer", 1, 0)])
def test_a_recording_may_track_its_pictures_directly(tmp_path, frame, scale, face_mm):
    pose = rigid_motion(np.ones(3), np.array([5.0, -70, 31]), centre_mm=np.zeros(3))
    fields = transform_fields(f"{frame}ToTracker", pose @ np.diag([scale, scale, scale, 1]))
    fields |= transform_fields("ReferenceToTracker", translation([0, 0, 7]))
    write_sequence(tmp_path / "a.mha", Sequence([Frame(one, fields) for one in PIXELS], {}))
    probe = Probe(scan_converted=ScanConverted(pixel_mm=(0.5, 0.5), face_pixel=(20, 0)))
    placed = read_slices(tmp_path / "a.mha", probe)[0].transducer_to_reference
    assert np.allclose(placed, translation([0, 0, -7]) @ pose @ translation([face_mm, 0, 0]))


def test_a_file_that_is_no_vol_is_refused_unread(tmp_path, monkeypatch):
    (tmp_path / "a.vol").write_bytes(struct.pack("<7i", 0, 1, 80, 128, 480, 8, 1))
    monkeypatch.delattr(Path, "read_bytes")
    with pytest.raises(InputError, match="header implies"):
        read_slices(tmp_path / "a.vol", PROBE)


def test_itk_reads_our_sequences(tmp_path):
    image = SimpleITK.ReadImage(scans.save(tmp_path / "a.igs.mha", PIXELS))
    assert np.array_equal(SimpleITK.GetArrayFromImage(image), PIXELS)
    assert float(image.GetMetaData("Seq_Frame0047_MotorAngleDeg")) == 23.5


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda _: b"", "empty"),
        (lambda data: data[:150], "cut short"),
        (lambda data: data[:-500], "cut short"),
        (lambda data: data[:-500] + bytes(500), "damaged|cut short"),
        (lambda _: b"\x89PNG\r\n" + bytes(99), "not MetaImage"),
        (lambda data: data.replace(b"40 16 48", b"40000 16000 48"), "over the limit"),
        (lambda data: data.replace(b"40 16 48", b"40 15 48"), "more pixels"),
        (lambda data: data.replace(b"40 16 48", b"0 0 48"), "no valid pictures"),
        (lambda data: data.replace(b"MotorAngleDeg", b"Other"), "angle is missing"),
        (lambda data: data.replace(b"= 23.5", b"= 23,5"), "decimal points"),
        (lambda data: data.replace(b"= FM", b"= FF"), "orientation"),
    ],
)
def test_a_spoiled_sweep_is_refused_by_name(tmp_path, spoil, cause):
    path = scans.save(tmp_path / "a.mha", PIXELS, UltrasoundImageOrientation="FM")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=rf"a\.mha: .*({cause})"):
        read_sweeps(path, PROBE)


@pytest.mark.parametrize("read", [read_sequence, read_volume])
def test_a_missing_file_or_a_folder_is_refused(tmp_path, read):
    with pytest.raises(InputError, match="No such file"):
        read(tmp_path / "a.mha")
    with pytest.raises(InputError, match="not a file"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_volume_keeps_its_place_and_is_refused_quietly_when_cut(tmp_path, suffix, capfd):
    path = tmp_path / f"a{suffix}"
    pose = rigid_motion(np.ones(3), np.array([5.0, -70, 31]), centre_mm=np.zeros(3))
    write_volume(path, Volume(PIXELS, pose @ np.diag([0.5, -2, 3, 1])))
    volume = read_volume(path)
    assert np.array_equal(volume.voxels, PIXELS)
    assert np.allclose(volume.ijk_to_ras, pose @ np.diag([0.5, -2, 3, 1]), atol=1e-4)
    whole = path.read_bytes()
    cut = [whole[:100], whole[: len(whole) // 2], whole[:-200]]
    if suffix == ".nii.gz":
        cut.append(gzip.compress(gzip.decompress(whole)[:-200]))
    for data in cut:
        path.write_bytes(data)
        with pytest.raises(InputError, match="cut short"):
            read_volume(path)
    assert capfd.readouterr() == ("", "")


def test_scaled_nifti_voxels_read_as_itk_reads_them(tmp_path):
    path = tmp_path / "a.nii"
    write_volume(path, Volume(PIXELS, np.eye(4)))
    data = bytearray(path.read_bytes())
    struct.pack_into("<2f", data, 112, 0.5, -1024)
    path.write_bytes(data)
    expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))
    assert expected.min() < 0
    assert np.array_equal(read_volume(path).voxels, expected)
