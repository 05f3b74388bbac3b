"""Reads a 2-D probe from a Plus device-set configuration."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from calibration.errors import InputError
from calibration.probe import Probe
from drivers.files.access import MAX_TEXT_BYTES, require_file
from drivers.files.sequence import Frame


def read_device_set(path: Path) -> Element:
    require_file(path, max_bytes=MAX_TEXT_BYTES)
    try:
        return ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"this is not XML: {error}; give a Plus device-set file") from error


def numbers(element: Element, attribute: str, count: int) -> list[float]:
    text = element.get(attribute, "")
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = []
    if len(values) != count or not np.isfinite(values).all():
        raise InputError(
            f"{element.tag} has {attribute}={text!r}; give {count} number(s), with decimal points"
        )
    return values


def probe_from_plus(path: Path) -> Probe:
    root = read_device_set(path)
    conversions = root.findall(".//ScanConversion")
    if any(other.attrib != conversions[0].attrib for other in conversions):
        raise InputError("its ScanConversion elements differ; keep only this probe's")
    definitions = {
        f"{one.get('From')}To{one.get('To')}Transform": one.get("Matrix", "")
        for one in root.findall("CoordinateDefinitions/Transform")
    }
    matrix = Frame(np.empty(0), definitions).transform("Image", "Probe")
    if conversions:
        profile = _scanline_profile(conversions[0]) | {"image": _image(root)}
    elif matrix is not None:
        pixel_mm = np.linalg.norm(matrix[:3, :2], axis=0).tolist()
        profile = {"scan_converted": {"pixel_mm": pixel_mm, "crop_pixels": _clip_rectangle(root)}}
    else:
        raise InputError(
            "it has neither a ScanConversion element nor an Image to Probe transform, so it does "
            "not say where pixels lie; describe the probe in a TOML profile"
        )
    image_to_probe = None if matrix is None else matrix.tolist()
    return Probe.model_validate({"name": path.stem, "image_to_probe": image_to_probe} | profile)


def _scanline_profile(conversion: Element) -> dict[str, object]:
    def number(attribute: str) -> float:
        return numbers(conversion, attribute, 1)[0]

    kind = conversion.get("TransducerGeometry", "").upper()
    if kind == "CURVILINEAR":
        radius_mm = number("RadiusStartMm")
        span_deg = number("ThetaStartDeg"), number("ThetaStopDeg")
        array = {"kind": "convex", "radius_mm": radius_mm, "span_deg": span_deg}
        depth_mm = number("RadiusStopMm") - radius_mm
    elif kind == "LINEAR":
        array = {"kind": "linear", "width_mm": number("TransducerWidthMm")}
        depth_mm = number("ImagingDepthMm")
    else:
        raise InputError(f"TransducerGeometry is {kind!r}; give CURVILINEAR or LINEAR")
    output = _output(conversion, convex=kind == "CURVILINEAR")
    return {"array": array, "sampling": {"depth_mm": depth_mm}, "output": output}


def _output(conversion: Element, *, convex: bool) -> dict[str, object] | None:
    """Plus has a converter for each kind of array; calibrations rely on the habits of both."""
    if "OutputImageSizePixel" not in conversion.attrib:
        return None
    size_pixels = numbers(conversion, "OutputImageSizePixel", 2)
    column, row = size_pixels[0] / 2, 0.0
    if "TransducerCenterPixel" in conversion.attrib:
        column, row = numbers(conversion, "TransducerCenterPixel", 2)
    return {
        "size_pixels": size_pixels,
        "pixel_mm": numbers(conversion, "OutputImageSpacingMmPerPixel", 2),
        "face_pixel": (column - 0.5 if convex else column, row),
        "interpolation": "bilinear" if convex else "nearest",
    }


def _image(root: Element) -> dict[str, object]:
    """IMAGE messages do not carry the type, so a live RF stream depends on this."""
    image: dict[str, object] = {}
    detection = root.find(".//RfToBrightnessConversion[@NumberOfHilbertFilterCoeffs]")
    if detection is not None:
        image["blank_samples"] = numbers(detection, "NumberOfHilbertFilterCoeffs", 1)[0] // 2
    sources = root.findall(".//DataSource[@ImageType]")
    if len(types := {source.attrib["ImageType"] for source in sources}) == 1:
        image["type"] = types.pop()
    return image


def _clip_rectangle(root: Element) -> list[float] | None:
    element = root.find(".//VolumeReconstruction[@ClipRectangleOrigin][@ClipRectangleSize]")
    if element is None:
        return None
    size = numbers(element, "ClipRectangleSize", 2)
    return numbers(element, "ClipRectangleOrigin", 2) + size if all(size) else None
