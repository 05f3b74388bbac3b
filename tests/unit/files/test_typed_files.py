"""Profiles and point lists, as people save them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from calibration.errors import InputError
from drivers.files.points import read_points, write_points
from drivers.files.probe import read_probe
from tests.unit.files import scans

DOCS = Path(__file__).parents[3] / "docs"
POINTS_MM = np.array([[1.5, -2.25, 30.0], [-4.0, 5.5, 6.125]])


def saved(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("convex", "Convex").replace("[motor]\nr", "[MOTOR]\nR"),
        lambda text: "# Theatre 2\nversion = 1\n" + text,
    ],
)
def test_a_profile_reads_the_same_however_it_was_saved(tmp_path, change):
    clean = read_probe(saved(tmp_path, "a.toml", scans.profile()))
    assert read_probe(saved(tmp_path, "B.TOML", change(scans.profile()))) == clean


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("39.8", "39,8", "line 3.*decimal points"),
        ("step_deg", "step", "motor.step"),
        ("2.5e6", "2.5", "frequency_hz"),
        ("39.8", "nan", "radius_mm"),
        ("39.8", "0.0398", "metres"),
        ("line_pitch_deg = 0.6", "", "line_pitch_deg or span_deg"),
        ("[array]", "version = 2\n[array]", "version"),
        ("frames", "FRAMES = 3\nframes", "twice"),
    ],
)
def test_a_wrong_profile_names_its_fault(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=rf"a\.toml: .*{cause}"):
        read_probe(saved(tmp_path, "a.toml", scans.profile().replace(old, new)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<PlusConfiguration>", "not XML"),
        ("<PlusConfiguration/>", "TOML profile"),
        ('<a><ScanConversion TransducerGeometry="LINEAR" TransducerWidthMm="3,8"/></a>', "decimal"),
    ],
)
def test_a_plus_file_without_usable_geometry_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_probe(saved(tmp_path, "a.xml", text))


def test_an_unknown_probe_lists_the_choices():
    with pytest.raises(InputError, match="4dc7"):
        read_probe("4dc8")


def test_our_porta_example_agrees_with_its_profile():
    probe = read_probe(DOCS / "porta" / "probe.toml")
    root = ElementTree.parse(DOCS / "porta" / "PlusDeviceSet_sweepguide_Porta.xml")
    device = root.find(".//Device")
    assert probe.scan_converted.face_pixel[0] == int(device.get("PortaBModeWidth")) / 2
    span_deg = probe.motor.frames * probe.motor.step_deg
    assert span_deg == pytest.approx(float(device.get("MotorRotationRangeDeg")), abs=1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "1.5,-2.25,30\n-4,5.5,6.125"),
        ("a.CSV", "\ufeffX;Y;Z\r\n1,5;-2,25;30\r\n;;\r\n-4;5,5;6,125\r\n"),
        ("a.csv", "Case 12, left\n\nname,z (mm),x (mm),y (mm)\nA,30,1.5,-2.25\nB,6.125,-4,5.5\n"),
        ("a.csv", 'x,y,z\n"1,5","-2,25",30\n-4,"5,5","6,125"\n'),
        ("a.tsv", "Clicks\nP1\t1.5\t\N{MINUS SIGN}2.25\t3e1\nP2\t-4\t5.5\t6.125\n"),
        ("a.txt", "1.5  -2.25 30\n-4 5.5 6.125\n"),
        ("a.csv", "label,l,p,s,defined\nA,-1.5,2.25,30,1\nB,4,-5.5,6.125,1\n"),
        ("a.fcsv", "# CoordinateSystem = LPS\n1,-1.5,2.25,30,0,0\n2,4,-5.5,6.125,0,0\n"),
        ("a.fcsv", "# CoordinateSystem = 0\n1,1.5,-2.25,30,0,0\n2,-4,5.5,6.125,0,0\n"),
    ],
)
def test_point_tables_read_the_same_however_they_were_saved(tmp_path, name, text):
    assert np.array_equal(read_points(saved(tmp_path, name, text)), POINTS_MM)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "x,y,z\n1,5,2,5,3,5\n", "line 2.*semicolons"),
        ("a.csv", "1,2,3,4\n", "head the columns"),
        ("a.csv", "x,y,z\n1,2,3\n4,,6\n", "line 3"),
        ("a.csv", "x,y,z\n#N/A,2,3\n4,5,6\n", "line 2"),
        ("a.csv", "1,,3\n4,5,6\n", "line 1"),
        ("a.csv", "x (m),y (m),z (m)\n1,2,3\n", "millimetres"),
        ("a.csv", "x,y,z\n", "no points"),
        ("a.mrk.json", '{"markups": [{"controlPoints": [{"posi', "JSON"),
        ("a.mrk.json", '{"markups": [{"coordinateUnits": "um"}]}', "coordinateUnits"),
    ],
)
def test_doubtful_points_are_refused(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_points(saved(tmp_path, name, text))


def test_markups_are_written_in_lps_and_unplaced_points_are_skipped(tmp_path):
    path = tmp_path / "a.mrk.json"
    write_points(path, POINTS_MM)
    document = json.loads(path.read_text())
    points = document["markups"][0]["controlPoints"]
    assert points[0]["position"] == [-1.5, 2.25, 30]
    points.append({"position": [0, 0, 0], "positionStatus": "undefined"})
    path.write_text(json.dumps(document))
    assert np.array_equal(read_points(path), POINTS_MM)
    write_points(tmp_path / "a.csv", POINTS_MM)
    assert np.array_equal(read_points(tmp_path / "a.csv"), POINTS_MM)
