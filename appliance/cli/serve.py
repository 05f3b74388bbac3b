"""`sweepguide serve`."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.options import KidneyOption, TumourOption, new_app
from appliance.cli.running import run_until_stopped
from appliance.service.config import read_config
from appliance.service.logs import start_logging
from appliance.service.service import Service
from appliance.web.server import serve_web
from calibration.errors import InputError
from drivers.files.plan import read_plan
from drivers.files.probe import read_probe
from drivers.imaging.plan import Side

app = new_app()


@app.command()
def serve(
    config: Annotated[Path, typer.Option(help="The service's TOML configuration.")],
    plan: Annotated[Path | None, typer.Option(help="Open a case with this plan.")] = None,
    side: Annotated[Side | None, typer.Option(help="The side of the plan's kidney.")] = None,
    kidney: KidneyOption = None,
    tumour: TumourOption = None,
) -> None:
    """Run the appliance between a scanner and consoles, until it is stopped."""
    if (plan is None) != (side is None):
        raise InputError("--plan and --side go together; give both, or neither for no case")
    settings = read_config(config)
    probe = read_probe(settings.scanner.probe)
    case = read_plan(plan, side=side, kidney=kidney, tumour=tumour) if plan and side else None
    service = Service(settings, probe, case)
    start_logging()
    run_until_stopped(service.run(lambda: serve_web(service.desk, settings.web)))
