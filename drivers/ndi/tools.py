"""The conversation that readies a tracker's tools. It yields commands and is sent replies."""

from collections.abc import Generator, Mapping
from typing import TypeAlias

from drivers.ndi.protocol import NdiError

Tool: TypeAlias = int | bytes
"""The socket of a wired tool, from 1, or the ROM file of a passive one."""

ROM_BYTES = 1024
ROM_BLOCK_BYTES = 64
MOST_ROUNDS = 4
"""Initialising a handle can reveal another, as with two sensors on one socket."""


def enable_tools(tools: Mapping[str, Tool]) -> Generator[str, str, dict[str, int]]:
    """Ends with each tool's handle, and the tracker tracking."""
    for handle in _handles((yield "PHSR:01")):
        yield f"PHF:{handle:02X}"
    handles = {}
    for name, tool in tools.items():
        if isinstance(tool, bytes):
            handles[name] = handle = int((yield "PHRQ:*********1****"), 16)
            rom = tool.ljust(ROM_BYTES, b"\0")
            for start in range(0, ROM_BYTES, ROM_BLOCK_BYTES):
                block = rom[start : start + ROM_BLOCK_BYTES].hex().upper()
                yield f"PVWR:{handle:02X}{start:04X}{block}"
    for _ in range(MOST_ROUNDS):
        if not (waiting := _handles((yield "PHSR:02"))):
            break
        for handle in waiting:
            yield f"PINIT:{handle:02X}"
    sockets: dict[int, int] = {}
    for handle in _handles((yield "PHSR:03")):
        if handle not in handles.values():
            # Handles follow the order of plugging in, so they do not say which tool is which.
            sockets.setdefault(int((yield f"PHINF:{handle:02X}0020")[10:12]), handle)
        yield f"PENA:{handle:02X}D"
    for name, tool in tools.items():
        if isinstance(tool, int):
            if tool not in sockets:
                raise NdiError(f"socket {tool} is empty; plug in the {name}'s sensor")
            handles[name] = sockets[tool]
    yield "TSTART:"
    return handles


def _handles(reply: str) -> list[int]:
    """A count, then two digits of handle and three of status for each."""
    return [int(reply[2 + 5 * n : 4 + 5 * n], 16) for n in range(int(reply[:2], 16))]
