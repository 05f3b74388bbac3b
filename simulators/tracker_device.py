"""What an NDI tracker answers: bytes in, bytes out."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from fastcrc import crc16
from scipy.spatial.transform import Rotation

from calibration.arrays import Matrix
from drivers.ndi import protocol
from drivers.ndi.protocol import NdiError, State
from drivers.ndi.tools import ROM_BLOCK_BYTES

Poses: TypeAlias = Callable[[float], Sequence[Matrix | None]]
"""Each tool's `tool_to_tracker` at a time, or None while it is out of sight."""

FRAMES_PER_S = 60
FIRST_HANDLE = 0x0A
MOST_TOOLS = 8
INITIALISED, ENABLED = 0x10, 0x20
OKAY = "OKAY"
BAD_COMMAND, BAD_CRC, BAD_PARAMETERS = "ERROR01", "ERROR04", "ERROR07"
BAD_HANDLE, WRONG_MODE, NO_TOOL = "ERROR08", "ERROR0C", "ERROR0D"
TOOL_NOT_INITIALISED, NOT_INITIALISED, HANDLES_FULL = "ERROR0E", "ERROR10", "ERROR2D"
_IDENTITY = {
    "VER": "sweepguide tracker simulator\nFreeze Tag: Simulated Rev 001\n",
    "GETINFO": "Features.Firmware.Version=001.000;3;1;0;12;;Current firmware revision number",
}


@dataclass
class _Port:
    tool: int
    status: int


class NdiDevice:
    """The first `wired` tools sit in sockets 1 and up; the rest follow as their ROMs come."""

    def __init__(self, poses: Poses, *, wired: int) -> None:
        self.out_of_volume: set[int] = set()
        self._poses, self._wired = poses, wired
        self._ports: dict[int, _Port] | None = None
        self._tracking = False
        self._unread = b""

    def feed(self, data: bytes, now_s: float) -> bytes:
        *lines, self._unread = (self._unread + data)[-protocol.MAX_REPLY_BYTES :].split(b"\r")
        answers = (self._answer(line, now_s) for line in lines)
        return b"".join(protocol.with_crc(one) if isinstance(one, str) else one for one in answers)

    def _answer(self, line: bytes, now_s: float) -> str | bytes:
        try:
            # With a space in place of the colon, a command has no checksum.
            text = protocol.without_crc(line).replace(b":", b" ", 1) if b":" in line else line
            name, _, arguments = text.decode("ascii").partition(" ")
            return self._do(name.upper(), arguments, now_s)
        except NdiError:
            return BAD_CRC
        except ValueError:
            return BAD_PARAMETERS

    def _do(self, name: str, arguments: str, now_s: float) -> str | bytes:
        if name in ("INIT", "RESET"):
            # Handles need not follow the sockets, so here they run the other way.
            tools = enumerate(reversed(range(self._wired)), FIRST_HANDLE)
            ports = {handle: _Port(tool, protocol.OCCUPIED) for handle, tool in tools}
            self._ports, self._tracking = (ports if name == "INIT" else None), False
            return OKAY if name == "INIT" else "RESET"
        if name == "COMM" or name in _IDENTITY:
            return _IDENTITY.get(name, OKAY)
        if self._ports is None:
            return NOT_INITIALISED
        if name == "PHSR":
            return _search(self._ports, int(arguments or "0", 16))
        if name not in ("BX", "TSTOP", "TSTART", "PHRQ", "PHF", "PVWR", "PINIT", "PENA", "PHINF"):
            return BAD_COMMAND
        if self._tracking != (name in ("BX", "TSTOP")) and name != "PHINF":
            return WRONG_MODE
        if name == "BX":
            return self._transforms(self._ports, int(now_s * FRAMES_PER_S))
        if name in ("TSTART", "TSTOP"):
            self._tracking = name == "TSTART"
            return OKAY
        if name == "PHRQ":
            return _new_handle(self._ports)
        return _tend_port(self._ports, name, int(arguments[:2], 16), arguments[2:])

    def _transforms(self, ports: dict[int, _Port], frame: int) -> bytes:
        poses = dict(enumerate(self._poses(frame / FRAMES_PER_S)))
        body = bytes([len(ports)])
        for handle, port in ports.items():
            if not port.status & ENABLED:
                body += bytes([handle, State.DISABLED])
                continue
            pose = poses.get(port.tool)
            body += bytes([handle, State.MISSING if pose is None else State.VALID])
            if pose is not None:
                quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)
                body += protocol.TRANSFORM.pack(*quaternion, *pose[:3, 3], 0.1)
            outside = protocol.OUT_OF_VOLUME * (port.tool in self.out_of_volume)
            body += protocol.STATUS_AND_FRAME.pack(port.status | outside, frame % 2**32)
        body += bytes(2)
        header = protocol.BINARY_START + struct.pack("<H", len(body))
        return b"".join(part + struct.pack("<H", crc16.arc(part)) for part in (header, body))


def _search(ports: dict[int, _Port], option: int) -> str:
    ready = protocol.OCCUPIED | INITIALISED
    wanted = {1: -1, 2: protocol.OCCUPIED, 3: ready, 4: ready | ENABLED}.get(option)
    found = [
        f"{n:02X}{port.status:03X}" for n, port in ports.items() if wanted in (None, port.status)
    ]
    return f"{len(found):02X}{''.join(found)}"


def _new_handle(ports: dict[int, _Port]) -> str:
    if len(ports) == MOST_TOOLS:
        return HANDLES_FULL
    handle = max(ports, default=FIRST_HANDLE - 1) + 1
    ports[handle] = _Port(len(ports), 0)
    return f"{handle:02X}"


def _tend_port(ports: dict[int, _Port], name: str, handle: int, arguments: str) -> str:
    port = ports.get(handle)
    if port is None:
        return BAD_HANDLE
    if name == "PHF":
        del ports[handle]
    elif name == "PVWR":
        if len(bytes.fromhex(arguments[4:])) != ROM_BLOCK_BYTES:
            return BAD_PARAMETERS
        port.status |= protocol.OCCUPIED
    elif not port.status & protocol.OCCUPIED:
        return NO_TOOL
    elif name == "PINIT":
        port.status |= INITIALISED
    elif name == "PHINF":
        return f"0000000000{port.tool + 1:02d}00" if arguments == "0020" else BAD_PARAMETERS
    elif not port.status & INITIALISED:
        return TOOL_NOT_INITIALISED
    else:
        port.status |= ENABLED
    return OKAY
