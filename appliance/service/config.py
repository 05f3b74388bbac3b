"""The service's configuration file."""

import os
import tomllib
from collections.abc import Callable
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Self

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    model_validator,
)

from appliance.guidance.guide import InstrumentSettings
from appliance.guidance.kidney.methods import AUTO, check_method
from appliance.service.tracker_config import HOST_PATTERN, TrackerTable
from appliance.service.web_config import LOOPBACK, Address, ListeningPort, WebConfig
from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES, Probe, Table
from drivers.files.access import naming, read_text
from drivers.igtl.framing import Packet
from drivers.igtl.intake import Event
from drivers.scanner import Scanner, ScannerLost

SCANNER_PORT = 18944
CONSOLE_PORT = 18945

Network = Annotated[IPvAnyNetwork, BeforeValidator(lambda text: ip_network(str(text)))]


def _default_state_dir() -> Path:
    return Path(os.environ.get("STATE_DIRECTORY") or platformdirs.user_data_path("sweepguide"))


class ScannerTable(Table):
    probe: str = Field(min_length=1)
    host: str = Field(default=str(LOOPBACK), pattern=HOST_PATTERN)
    port: ListeningPort = Field(default=SCANNER_PORT, ge=1)
    device: str | None = Field(default=None, max_length=20)
    greet: bool = True
    volumes: bool = False
    """It sends Cartesian volumes in place of scanlines."""

    @property
    def probe_is_built_in(self) -> bool:
        return self.probe.lower() in BUILT_IN_PROBES

    def driver(
        self,
        probe: Probe,
        on_event: Callable[[Event | ScannerLost], None],
        on_image: Callable[[Packet], None] = lambda _: None,
    ) -> Scanner:
        return Scanner(
            probe,
            on_event,
            device=self.device,
            built_in_probe=self.probe_is_built_in,
            greet=self.greet,
            volumes=self.volumes,
            on_image=on_image,
        )


class ConsoleTable(Table):
    bind: Address = LOOPBACK
    port: ListeningPort = CONSOLE_PORT
    allow: tuple[Network, ...] = ()

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not (self.bind.is_loopback or self.allow):
            raise ValueError(
                f"OpenIGTLink has no log-in, so to bind {self.bind}, "
                "list the consoles' addresses or networks in console.allow"
            )
        return self


class RecordingTable(Table):
    enabled: bool = True
    raw: bool = False
    """Also keep each IMAGE as it came, RF included."""
    min_free_gb: float = Field(default=2.0, ge=0)


class RegistrationTable(Table):
    method: Annotated[str, AfterValidator(check_method)] = AUTO


class Config(Table):
    state_dir: Path = Field(default_factory=_default_state_dir)
    calibrations: tuple[Path, ...] = ()
    scanner: ScannerTable
    tracker: TrackerTable | None = None
    console: ConsoleTable = ConsoleTable()
    web: WebConfig = WebConfig()
    recording: RecordingTable = RecordingTable()
    registration: RegistrationTable = RegistrationTable()
    instrument: InstrumentSettings | None = None

    @model_validator(mode="after")
    def _can_be_placed(self) -> Self:
        if self.scanner.volumes and (self.tracker or self.calibrations):
            raise ValueError(
                "Cartesian volumes carry their own place, so scanner.volumes "
                "cannot go with a tracker or calibrations"
            )
        return self


def read_config(path: Path) -> Config:
    """Read and check a configuration, with its paths made independent of the working folder."""
    with naming(path):
        try:
            config = Config.model_validate(tomllib.loads(read_text(path)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"this is not TOML: {error}; write `key = value`") from error
    folder = path.absolute().parent
    scanner = config.scanner
    if not scanner.probe_is_built_in:
        profile = folder / Path(scanner.probe).expanduser()
        scanner = scanner.model_copy(update={"probe": str(profile)})
    return config.model_copy(
        update={
            "scanner": scanner,
            "state_dir": folder / config.state_dir.expanduser(),
            "calibrations": tuple(folder / one.expanduser() for one in config.calibrations),
            "web": config.web.relative_to(folder),
            "tracker": config.tracker and config.tracker.within(folder),
        }
    )
