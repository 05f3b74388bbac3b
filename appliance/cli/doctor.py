"""`sweepguide doctor`."""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import asdict

import typer
from prometheus_client.parser import text_string_to_metric_families

from appliance.cli.client import INSTALLED_CONFIG, Client, ConfigOption, client_of
from appliance.cli.options import JsonOption, new_app, print_json
from appliance.service.checks import (
    Check,
    check_devices,
    check_disk,
    check_port,
    check_room,
    check_tls,
)
from appliance.service.config import Config, read_config
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.files.probe import read_probe

app = new_app()


@app.command()
def doctor(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Check the configuration, ports, scanner, tracker and disk. Exits 1 if any needs fixing."""
    settings = read_config(config or INSTALLED_CONFIG)
    logging.disable()  # The drivers would only repeat the findings.
    sound = True
    for check in _checks(settings, read_probe(settings.scanner.probe)):
        sound &= check.ok
        if as_json:
            print_json(asdict(check))
        else:
            print(f"{'ok ' if check.ok else 'FIX'} {check.name}: {check.finding}", flush=True)
    raise typer.Exit(0 if sound else 1)


def _checks(config: Config, probe: Probe) -> Iterator[Check]:
    with client_of(config.web) as client:
        running = _running_checks(client, config) if config.web.port else None
    yield Check("configuration", True, "it and the probe's profile can be read")
    if running:
        yield from running
        return
    yield check_port("console", config.console.bind, config.console.port)
    yield check_port("web", config.web.bind, config.web.port)
    yield from check_tls(config.web)
    yield from asyncio.run(check_devices(config, probe))
    yield check_disk(config)


def _running_checks(client: Client, config: Config) -> list[Check] | None:
    """A running service is asked about its devices: a second client could disturb them."""
    try:
        alarms, text = client.get("/api/alarms"), str(client.get("/metrics"))
        families = text_string_to_metric_families(text)
        metrics = {one.name: one.value for family in families for one in family.samples}
        free_bytes = metrics["sweepguide_disk_free_bytes"]
        scanning = bool(metrics["sweepguide_scanning"])
    except (InputError, ValueError, KeyError):
        return None
    silent = "no usable pictures are coming; start its server, and unfreeze it"
    return [
        Check("ports", True, "the service is running and holds them"),
        Check("scanner", scanning, "pictures are coming" if scanning else silent),
        *(Check("alarm", False, alarm) for alarm in alarms),
        *([] if alarms or not config.tracker else [Check("tracker", True, "its tools are seen")]),
        check_room(free_bytes, config),
    ]
