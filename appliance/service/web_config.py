"""The `[web]` table: where the operator's page listens, and who may use it."""

import re
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, IPvAnyAddress, StringConstraints, model_validator

from calibration.errors import InputError
from calibration.probe import Table
from drivers.files.access import naming, read_text

LOOPBACK = IPv4Address("127.0.0.1")
WEB_PORT = 8080
MIN_TOKEN_CHARACTERS = 16

Address = Annotated[
    IPvAnyAddress, BeforeValidator(lambda text: LOOPBACK if text == "localhost" else str(text))
]
ListeningPort = Annotated[int, Field(ge=0, le=65535, strict=True)]
"""0 takes a free one."""
HostName = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[A-Za-z0-9_.-]{1,253}$")]

_FILES = ("token_file", "certificate_file", "key_file")


class WebConfig(Table):
    bind: Address = LOOPBACK
    port: ListeningPort = WEB_PORT
    hosts: tuple[HostName, ...] = ()
    """Names by which browsers reach the appliance, besides its address and localhost."""
    token_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        missing = [f"web.{name}" for name in _FILES if getattr(self, name) is None]
        if missing and not self.bind.is_loopback:
            raise ValueError(
                f"to bind {self.bind}, HTTP needs a token and TLS; give {', '.join(missing)}"
            )
        if (self.certificate_file is None) != (self.key_file is None):
            raise ValueError("TLS needs both web.certificate_file and web.key_file")
        return self

    def relative_to(self, folder: Path) -> Self:
        """The same table, with its files found from the configuration's folder."""
        paths = {name: getattr(self, name) for name in _FILES}
        found = {name: folder / path.expanduser() for name, path in paths.items() if path}
        return self.model_copy(update=found)

    @property
    def url(self) -> str:
        """The page's address from the appliance itself, ending in a slash."""
        host = "localhost" if self.bind.is_unspecified else str(self.bind)
        scheme = "https" if self.certificate_file else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}/"

    def read_token(self) -> str | None:
        if self.token_file is None:
            return None
        with naming(self.token_file):
            token = read_text(self.token_file).strip()
            if not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_CHARACTERS},512}}", token):
                raise InputError(
                    f"a token is {MIN_TOKEN_CHARACTERS} to 512 ASCII characters without spaces; "
                    "make one with `openssl rand -hex 16`"
                )
        return token
