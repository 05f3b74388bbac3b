"""Options and output that several commands share."""

import json
from collections.abc import Mapping
from typing import Annotated

import typer

ProbeOption = Annotated[
    str,
    typer.Option(
        "--probe", help="A built-in probe (4dc7), a TOML profile or a Plus device-set XML."
    ),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON object a line, and nothing else.")
]
KidneyOption = Annotated[
    str | None, typer.Option("--kidney", help="The kidney's name or label in the plan.")
]
TumourOption = Annotated[
    str | None, typer.Option("--tumour", help="The tumour's name or label in the plan.")
]


def new_app() -> typer.Typer:
    # Plain output: rich would read brackets in file names as markup.
    return typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(fields, allow_nan=False), flush=True)
