"""`sweepguide calibrate`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure

from appliance.cli import calibrate_plots as plots
from appliance.cli.calibrate_wires import read_wire_recording
from appliance.cli.options import JsonOption, ProbeOption, new_app, print_json
from calibration import records
from calibration.arrays import Points
from calibration.errors import InputError
from calibration.fitting import through_each
from calibration.geometry import transducer_points_mm
from calibration.hand_eye import calibrate_camera
from calibration.landmarks import dwell_points, fit_landmarks
from calibration.motion import MAX_LAG_S
from calibration.nwire import calibrate_wires, lagged
from calibration.pivot import calibrate_pivot
from calibration.records import rows_of
from calibration.sphere import SCALE_TOLERANCE, measure_sphere
from calibration.temporal import find_lag, floor_rows
from calibration.transforms import apply, translation
from drivers.files.access import naming, replacing
from drivers.files.calibration import read_calibration, write_calibration
from drivers.files.calibration_recordings import (
    mf_pictures,
    poses_of,
    read_track,
    reference_frame,
    rising_times_s,
)
from drivers.files.phantom import read_fixed_transforms, read_landmarks, read_wire_phantom
from drivers.files.points import read_points
from drivers.files.probe import read_probe
from drivers.files.sequence import read_sequence
from drivers.files.sweeps import read_sweeps, transform_fields
from drivers.imaging.sampling import sample_echoes

app = new_app()

FOLDER = Path("calibrations")
SEQUENCE_SUFFIXES = (".mha", ".mhd", ".nrrd", ".nhdr")
FolderOption = Annotated[Path, typer.Option(help="Where the result and its plot are saved.")]
ToolOption = Annotated[str, typer.Option(help="The marker's name in the recording.")]


@app.command()
def sphere(
    sweep: Annotated[Path, typer.Argument(help="A sweep over the phantom's sphere.")],
    probe: ProbeOption,
    diameter_mm: Annotated[float, typer.Option(help="The sphere's true size.")] = 20.0,
    folder: FolderOption = FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Check the probe's scale on a sphere of known size."""
    if not 5 <= diameter_mm <= 80:
        raise InputError(f"--diameter-mm is {diameter_mm:g}; give 5 to 80")
    profile = read_probe(probe)
    first = read_sweeps(sweep, profile)[0]
    geometry, to_reference = first.geometry, first.transducer_to_reference

    def sample(points_mm: Points) -> Points:
        return sample_echoes(first, apply(to_reference, points_mm))

    line, depth = np.meshgrid(np.linspace(0, geometry.lines - 1, 9), [0.0, geometry.samples])
    outline_mm = transducer_points_mm(geometry, line.ravel(), depth.ravel(), 0.0)
    edges_mm = through_each(np.linalg.inv(to_reference) @ first.planes_to_reference, outline_mm)
    box_mm = np.array([edges_mm.min(axis=(0, 1)), edges_mm.max(axis=(0, 1))])
    with naming(sweep):
        fit = measure_sphere(sample, box_mm, diameter_mm)
    error_mm = float(np.abs(fit.diameters_mm - diameter_mm).max())
    record = records.SphereRecord(
        diameter_mm=diameter_mm,
        measured_mm=tuple(fit.diameters_mm),
        error_mm=error_mm,
        passed=error_mm <= SCALE_TOLERANCE * diameter_mm,
        centre_mm=tuple(fit.centre_mm),
        setup=records.Setup(probe=profile, geometry=geometry),
    )
    summary = (
        "The sphere measures {:.1f} mm across, {:.1f} deep and {:.1f} along the sweep: "
    ).format(*fit.diameters_mm) + (
        "the scale is right" if record.passed else "the scale is WRONG; check the probe's profile"
    )
    _finish(record, plots.sphere_figure(fit, sample, diameter_mm), summary, folder, as_json)


@app.command()
def pivot(
    recording: Annotated[Path, typer.Argument(help="Poses of the stylus as it swivels.")],
    tool: ToolOption = "Stylus",
    folder: FolderOption = FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Find a stylus's tip."""
    _, poses = read_track(recording, tool)
    with naming(recording):
        fit = calibrate_pivot(poses)
    record = records.PivotRecord(
        tip_mm=tuple(fit.tip_mm), error_mm=fit.error_mm, poses=int(fit.used.sum())
    )
    summary = "The tip is at {:.2f}, {:.2f}, {:.2f} mm; error {:.2f} mm".format(
        *fit.tip_mm, fit.error_mm
    )
    _finish(record, plots.pivot_figure(fit), summary, folder, as_json)


@app.command()
def landmarks(
    touched: Annotated[
        Path, typer.Argument(help="Points in Reference, or a recording of the stylus.")
    ],
    phantom: Annotated[Path, typer.Option(help="A Plus device-set XML, or a list of points.")],
    pivot: Annotated[Path | None, typer.Option(help="The stylus's calibration.")] = None,
    tool: ToolOption = "Stylus",
    folder: FolderOption = FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Place a phantom in Reference."""
    is_plus = phantom.suffix.lower() == ".xml"
    phantom_mm = read_landmarks(phantom) if is_plus else read_points(phantom)
    if touched.suffix.lower() in SEQUENCE_SUFFIXES:
        fixed = read_fixed_transforms(phantom) if is_plus else {}
        if pivot:
            tip_mm = read_calibration(pivot, records.PivotRecord).tip_mm
            fixed |= transform_fields(f"{tool}TipTo{tool}", translation(tip_mm))
        times_s, poses = read_track(touched, f"{tool}Tip", fixed)
        touched_mm = dwell_points(times_s, poses[:, :3, 3])
    else:
        touched_mm = read_points(touched)
    with naming(touched):
        fit = fit_landmarks(phantom_mm, touched_mm)
    record = records.LandmarksRecord(
        phantom_to_reference=rows_of(fit.phantom_to_reference), error_mm=fit.error_mm
    )
    figure = plots.errors_figure(fit.errors_mm, np.ones(len(touched_mm), bool), "landmark")
    _finish(record, figure, f"The landmarks fit to {fit.error_mm:.2f} mm", folder, as_json)


@app.command()
def nwire(
    calibration: Annotated[Path, typer.Argument(help="Tracked pictures of the wires.")],
    validation: Annotated[Path, typer.Argument(help="Others, on which the error is measured.")],
    phantom: Annotated[Path, typer.Option(help="A Plus device-set XML that defines the wires.")],
    landmarks: Annotated[
        Path | None, typer.Option(help="The phantom's place, if not as in the XML.")
    ] = None,
    probe: Annotated[
        str | None, typer.Option(help="The probe's profile; needed if it sends scanlines.")
    ] = None,
    lag_ms: Annotated[float, typer.Option(help="A lag that the recordings still have.")] = 0.0,
    folder: FolderOption = FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Find where the picture lies on the probe's marker."""
    if not abs(lag_ms) <= 1000 * MAX_LAG_S:
        raise InputError(f"--lag-ms is {lag_ms:g}; give at most {1000 * MAX_LAG_S:g} either way")
    definition, fixed = read_wire_phantom(phantom), read_fixed_transforms(phantom)
    if landmarks:
        place = read_calibration(landmarks, records.LandmarksRecord).phantom_to_reference
        fixed = transform_fields(f"{definition.phantom_frame}ToReference", np.array(place))
    profile = read_probe(probe) if probe else None
    first, second = (
        read_wire_recording(path, definition, fixed, profile) for path in (calibration, validation)
    )
    shots, checks = (lagged(one.shots, lag_ms / 1000) for one in (first, second))
    with naming(calibration):
        fit = calibrate_wires(shots, definition.wires, definition.settings)
        mount = first.transducer_to_probe(fit.image_to_probe)
    with naming(validation):
        if second.size_pixels != first.size_pixels:
            raise InputError("its pictures differ in size from the calibration's; keep the depth")
        checked = fit.validate(checks)
    record = records.NWireRecord(
        image_to_probe=rows_of(fit.image_to_probe),
        validation_error_mm=fit.error_mm(checked),
        calibration_error_mm=fit.error_mm(fit.cuts),
        residual_lag_ms=round(1000 * fit.residual_lag_s(shots)),
        pixel_mm=tuple(np.linalg.norm(fit.image_to_probe[:3, :2], axis=0)),
        size_pixels=first.size_pixels,
        pictures=(len(fit.cuts.frames), len(checked.frames)),
        setup=first.setup,
        transducer_to_probe=None if mount is None else rows_of(mount),
    )
    summary = f"The validation error is {record.validation_error_mm:.3f} mm"
    if record.residual_lag_ms:
        summary += f"; the poses lag, so try --lag-ms {lag_ms + record.residual_lag_ms:.0f}"
    figure = plots.wires_figure(fit, checked, checks[checked.frames[0]].picture)
    _finish(record, figure, summary, folder, as_json)


@app.command()
def temporal(
    video: Annotated[Path, typer.Option(help="Pictures of a tank's floor as the probe bobs.")],
    tracker: Annotated[Path, typer.Option(help="The probe's poses meanwhile.")],
    tool: ToolOption = "Probe",
    folder: FolderOption = FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Find how far the tracker lags behind the pictures."""
    sequence = read_sequence(video)
    with naming(video):
        video_s, order = rising_times_s(list(sequence.pictures.values()))
        rows = floor_rows(mf_pictures(sequence))[order]
    tracker_s, poses = read_track(tracker, tool)
    try:
        lag = find_lag(video_s, rows, tracker_s, poses[:, :3, 3])
    except InputError as error:
        raise InputError(f"{video} and {tracker}: {error}") from error
    record = records.TemporalRecord(
        lag_ms=round(1000 * lag.lag_s, 1),
        uncertainty_ms=1000 * lag.uncertainty_s,
        error_mm=lag.error_mm,
    )
    summary = (
        f"The tracker lags by {record.lag_ms:.0f} ms, give or take {record.uncertainty_ms:.0f}; "
        f"error {lag.error_mm:.2f} mm"
    )
    _finish(record, plots.lag_figure(lag), summary, folder, as_json)


@app.command()
def camera(
    recording: Annotated[
        Path, typer.Argument(help="Poses of the camera's marker, each with a PatternToCamera.")
    ],
    tool: ToolOption = "CameraMarker",
    pattern: Annotated[str, typer.Option(help="The pattern's name in the recording.")] = "Pattern",
    folder: FolderOption = FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Find where a camera sits on its marker."""
    frames = read_sequence(recording).frames
    with naming(recording):
        markers = poses_of(frames, tool, reference_frame(frames))
        patterns = poses_of(frames, pattern, "Camera")
        views = [number for number in markers if number in patterns]
        fit = calibrate_camera(
            np.array([markers[n] for n in views]), np.array([patterns[n] for n in views])
        )
    record = records.CameraRecord(
        camera_to_marker=rows_of(fit.camera_to_marker),
        error_mm=fit.error_mm,
        views=int(fit.used.sum()),
    )
    figure = plots.errors_figure(fit.errors_mm, fit.used, "view")
    _finish(record, figure, f"The views agree to {fit.error_mm:.2f} mm", folder, as_json)


def _finish(
    record: records.Record, figure: Figure, summary: str, folder: Path, as_json: bool
) -> None:
    path = write_calibration(folder, record)
    plot = path.with_suffix(".png")
    figure.suptitle(summary)
    with replacing(plot) as scratch:
        figure.savefig(scratch)
    fields = record.model_dump(mode="json", exclude={"setup"}, exclude_none=True)
    if as_json:
        print_json(fields | {"file": str(path), "plot": str(plot)})
        return
    print(f"{summary}.")
    for name, value in fields.items():
        if name not in ("version", "date", "kind"):
            text = np.array2string(
                np.array(value), precision=5, suppress_small=True, prefix=f"{name}: "
            )
            print(f"{name}: {text}")
    print(f"Saved {path} and {plot}")
