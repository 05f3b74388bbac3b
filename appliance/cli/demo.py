"""`sweepguide demo`."""

import asyncio
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Annotated, Any

import typer

from appliance.cli.demo_picture import Moment, save_picture
from appliance.cli.options import JsonOption, new_app, print_json
from appliance.cli.running import run_until_stopped
from appliance.guidance.guide import InstrumentSettings
from appliance.service.config import Config, ConsoleTable, ScannerTable
from appliance.service.service import Service
from appliance.service.web_config import LOOPBACK, WebConfig
from appliance.web.server import serve_web
from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES
from drivers.igtl.outbox import INSTRUMENT
from drivers.imaging.plan import registration_error_mm
from simulators.cases import Case, random_case
from simulators.console import SHOWING_STATES, ConsoleSimulator
from simulators.scanner import ScannerSimulator, single_slices

BREATHING_MM = 12.0
ROD = InstrumentSettings(diameter_mm=5)
LINE_PERIOD_S = 1.0
PROBE = "4dc7"
MOMENTS_KEPT = 60
"""Two sweeps' worth, from which the picture is chosen."""

app = new_app()


@app.command()
def demo(
    headless: Annotated[
        bool, typer.Option("--headless", help="Do not open the picture at the end.")
    ] = False,
    seconds: Annotated[float, typer.Option(min=0, help="How long to scan, once ready.")] = 20.0,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the patient and the pose.")] = 0,
    picture: Annotated[Path, typer.Option(help="Where to save the PNG.")] = Path(
        "sweepguide-demo.png"
    ),
    instrument: Annotated[
        bool, typer.Option(help="An instrument approaches the tumour, and is followed.")
    ] = True,
    as_json: JsonOption = False,
) -> None:
    """Run a simulated scanner, the appliance and a console on free loopback ports."""
    if not picture.absolute().parent.is_dir():
        raise InputError(f"{picture}: its folder does not exist; make it, or change --picture")
    if not as_json:
        print(
            "Preparing a simulated patient. The first run also compiles, which takes a while.",
            flush=True,
        )
    case = random_case(
        seed,
        breathing_mm=BREATHING_MM,
        probe=BUILT_IN_PROBES[PROBE],
        instrument_mm=ROD.diameter_mm if instrument else None,
    )
    run = _Demo(case, as_json=as_json)
    with tempfile.TemporaryDirectory() as state_dir:
        run_until_stopped(run.play(seconds, Path(state_dir)))
    if run.moments:
        save_picture(picture, run.moments, case.probe)
    median_mm = statistics.median(run.errors_mm) if run.errors_mm else None
    saved = str(picture) if run.moments else None
    if as_json:
        print_json({"updates": len(run.errors_mm), "median_error_mm": median_mm, "picture": saved})
    elif median_mm is None:
        print("No surfaces were shown. The first take a sweep and a search: try more --seconds.")
    else:
        print(f"{len(run.errors_mm)} updates, median error {median_mm:.2f} mm. Picture: {saved}")
    if saved and not (headless or as_json) and sys.stdout.isatty() and _has_display():
        typer.launch(saved)


def _has_display() -> bool:
    return sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())


def _instrument_text(instrument: dict[str, Any] | None) -> str:
    if not (instrument and instrument["found"]):
        return "no instrument" if instrument else ""
    if instrument["distance_mm"] is None:
        return f"tip seen {instrument['age_s']:.1f} s ago"
    warning = " NEAR" if instrument["warning"] else ""
    return f"tip {instrument['distance_mm']:.1f} mm from the tumour{warning}"


class _Demo:
    """Only this class sees the truth, and it compares it with what reached the console."""

    def __init__(self, case: Case, *, as_json: bool) -> None:
        self._case, self._as_json = case, as_json
        slices = map(case.slice_at, itertools.count())
        self._scanner = ScannerSimulator(single_slices(slices), case.probe)
        self._page: str | None = None
        self.errors_mm: list[float] = []
        self.moments: deque[Moment] = deque(maxlen=MOMENTS_KEPT)

    async def play(self, seconds: float, state_dir: Path) -> None:
        async with asyncio.TaskGroup() as group:
            port = asyncio.get_running_loop().create_future()
            scanning = group.create_task(self._scanner.run(str(LOOPBACK), 0, port.set_result))
            config = Config(
                state_dir=state_dir,
                scanner=ScannerTable(probe=PROBE, port=await port),
                console=ConsoleTable(port=0),
                web=WebConfig(port=0),
                instrument=ROD if self._case.instrument else None,
            )
            service = Service(config, self._case.probe, self._case.plan)
            serving = group.create_task(service.run(lambda: serve_web(service.desk, config.web)))
            await service.ready.wait()
            self._page = service.page_address
            if not self._as_json:
                print(f"The operator's page is at {self._page}", flush=True)
            console = await ConsoleSimulator.connect(str(LOOPBACK), service.console_port)
            watching = group.create_task(self._watch(console))
            # By the scanner's clock, so that a slow computer sees as much of the scan.
            while (left_s := seconds - self._scanner.scanned_s) > 0:  # noqa: ASYNC110
                await asyncio.sleep(left_s + 0.01)
            for task in (watching, serving, scanning):
                task.cancel()

    async def _watch(self, console: ConsoleSimulator) -> None:
        start_s = printed_s = time.monotonic()
        printed_state = None
        last_name = list(self._case.plan.structures)[-1]
        try:
            async for message in console.messages():
                if message.device_name == last_name and last_name in console.surfaces:
                    self._score(console)
                now_s, state = time.monotonic(), console.guidance.get("state")
                complete = (last_name in console.surfaces) == (state in SHOWING_STATES)
                due = state != printed_state or now_s > printed_s + LINE_PERIOD_S
                if state and complete and due:
                    printed_s, printed_state = now_s, state
                    self._print(console, now_s - start_s)
        finally:
            console.close()

    def _score(self, console: ConsoleSimulator) -> None:
        """Against where the kidney is now, so that lag counts as error."""
        newest = self._scanner.newest
        assert newest, "surfaces follow slices"
        true_mm = self._case.true_points(newest.time_s)
        shown_mm = {name: surface.points_mm for name, surface in console.surfaces.items()}
        self.errors_mm.append(registration_error_mm(shown_mm, true_mm))
        shown, targets_mm = (
            dict(console.surfaces),
            {n: at.mean(axis=0) for n, at in shown_mm.items()},
        )
        if console.instrument and console.tip_to_reference is not None:
            shown[INSTRUMENT], targets_mm[INSTRUMENT] = (
                console.instrument,
                console.tip_to_reference[:3, 3],
            )
        self.moments.append(Moment(newest, shown, targets_mm, self.errors_mm[-1]))

    def _print(self, console: ConsoleSimulator, elapsed_s: float) -> None:
        guidance = console.guidance
        error_mm = self.errors_mm[-1] if console.surfaces and self.errors_mm else None
        if self._as_json:
            fields = {"error_mm": error_mm, "page": self._page}
            print_json({"time_s": round(elapsed_s, 2), **guidance, **fields})
            return
        figures = {"bound": guidance["error_bound_mm"], "true error": error_mm}
        words = [f"{name} {mm:.1f} mm" for name, mm in figures.items() if mm is not None]
        text = "  ".join(
            [
                f"{guidance['state']:9}",
                *words,
                _instrument_text(guidance["instrument"]),
                guidance["reason"],
            ]
        )
        print(f"{elapsed_s:5.1f} s  {text}".rstrip(), flush=True)
