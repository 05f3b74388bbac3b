"""`sweepguide case`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from appliance.cli.client import Client, ConfigOption, client_of, web_config
from appliance.cli.options import JsonOption, KidneyOption, TumourOption, new_app, print_json
from drivers.files.access import naming
from drivers.files.structures import plan_files
from drivers.imaging.plan import Side

PREPARING_S = 300.0

app = new_app()


@app.command("open")
def open_case(
    plan: Annotated[Path, typer.Argument(help="The CT label map, or a folder of meshes.")],
    side: Annotated[Side, typer.Option(case_sensitive=False, help="The kidney's side.")],
    kidney: KidneyOption = None,
    tumour: TumourOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Close any case and open one with this plan. A refused plan changes nothing."""
    given = {"side": side, "kidney": kidney, "tumour": tumour}
    choices = {name: value for name, value in given.items() if value is not None}
    files = plan_files(plan)
    with client_of(web_config(config)) as client:
        if plan.is_dir():
            case = _open_folder(client, files, choices)
        else:
            case = _send(client, "POST", "/api/case", plan, choices)
    if as_json:
        print_json(case)
    else:
        print(f"Opened {case_text(case)}")


@app.command("close")
def close_case(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Empty every surface, close the recording and forget the plan."""
    with client_of(web_config(config)) as client:
        case = client.ask("DELETE", "/api/case", timeout=PREPARING_S)
    if as_json:
        print_json(case)
    else:
        print(f"Closed {case_text(case)}")


def case_text(case: dict[str, Any]) -> str:
    recording = f"recorded in {case['recording']}" if case["recording"] else "not recorded"
    return f"case {case['id']}: {case['side']} kidney, method {case['method']}, {recording}"


def _open_folder(client: Client, files: list[Path], choices: dict[str, str]) -> Any:
    draft = f"/api/page/drafts/{client.ask('POST', '/api/page/drafts')['id']}"
    try:
        for file in files:
            _send(client, "PUT", f"{draft}/file", file, {})
        return client.ask("POST", f"{draft}/case", params=choices, timeout=PREPARING_S)
    finally:
        client.ask("DELETE", draft)


def _send(client: Client, method: str, route: str, file: Path, choices: dict[str, str]) -> Any:
    """The service cannot read its users' folders, so it is sent the file."""
    with naming(file):
        stream = file.open("rb")
    with stream:
        query = {"name": file.name, **choices}
        return client.ask(method, route, params=query, content=stream, timeout=PREPARING_S)
