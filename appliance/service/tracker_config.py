"""The configuration's `[tracker]` table."""

import re
from pathlib import Path
from typing import Annotated, Self, TypeAlias

from pydantic import Field, StrictInt, model_validator

from calibration.probe import Table
from calibration.records import LagMs, RigidRows

HOST_PATTERN = r"^([\w:%-]{1,63}(\.|$))+$"
_TARGET = re.compile(r"To([A-Z]\w*)$")

Source: TypeAlias = Annotated[StrictInt, Field(ge=1, le=16)] | Annotated[str, Field(min_length=1)]
"""On a serial port, a socket's number or a ROM file; over OpenIGTLink, a transform's name."""


class TrackerTable(Table):
    serial_port: Path | None = None
    host: str = Field(default="127.0.0.1", pattern=HOST_PATTERN)
    port: Annotated[StrictInt, Field(ge=1, le=65535)] | None = None
    probe: Source
    reference: Source | None = None
    camera: Source | None = None
    stylus: Source | None = None
    lag_ms: LagMs | None = None
    transducer_to_probe: RigidRows | None = None

    @property
    def tools(self) -> dict[str, int | str]:
        names = ("probe", "reference", "camera", "stylus")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @model_validator(mode="after")
    def _is_one_tracker(self) -> Self:
        sources = list(self.tools.values())
        if (self.serial_port is None) == (self.port is None):
            raise ValueError("give either serial_port, for NDI, or port, for OpenIGTLink")
        if len(set(sources)) < len(sources):
            raise ValueError("two tools are the same; give each its own socket, ROM file or name")
        if self.port:
            if not all(isinstance(source, str) for source in sources):
                raise ValueError('name each tool\'s transform, as in probe = "ProbeToTracker"')
            frames = {found[1] for name in sources if (found := _TARGET.search(str(name)))}
            if len(frames) > 1:
                raise ValueError(f"the transforms lead to {sorted(frames)}; use one frame for all")
        return self

    def within(self, folder: Path) -> Self:
        """With its paths made independent of the working folder."""
        if self.serial_port is None:
            return self
        roms = {
            tool: str(folder / Path(source).expanduser())
            for tool, source in self.tools.items()
            if isinstance(source, str)
        }
        return self.model_copy(update={"serial_port": folder / self.serial_port, **roms})
