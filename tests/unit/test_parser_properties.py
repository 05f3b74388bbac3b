"""Whatever bytes come, each parser gives what was sent or refuses in its own way, cheaply."""

import struct
import tracemalloc
from contextlib import contextmanager, suppress
from itertools import pairwise

import numpy as np
import pytest
from fastcrc import crc16
from scipy.spatial.transform import Rotation

from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES
from calibration.transforms import is_rigid
from drivers.files.sequence import MAX_PIXEL_BYTES
from drivers.files.sweeps import read_slices
from drivers.igtl.codec import decode, encode
from drivers.igtl.framing import BrokenStream, Fault, Framer, Packet
from drivers.igtl.intake import Intake
from drivers.igtl.link import MAX_IMAGE_BYTES
from drivers.igtl.messages import StatusMessage, SurfaceMessage
from drivers.imaging.plan import Surface
from drivers.imaging.sweep import Slice
from drivers.ndi import protocol
from tests.hardware_in_loop import wire

PROBE = BUILT_IN_PROBES["4dc7"]
TRIALS = 400
EXTREMES = (
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\x7f\xc0\0\0",
    bytes(4),
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


@contextmanager
def allocating_under(limit_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit_bytes
    finally:
        tracemalloc.stop()


def mutated(data, random):
    """Flipped, overwritten with an extreme number, cut or spliced; most often near either end."""
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        if not data:
            break
        at = int(len(data) ** random.random()) - 1
        at = at if random.random() < 0.7 else len(data) - 1 - at
        match random.integers(5):
            case 0 | 1:
                data[at] ^= 1 << random.integers(8)
            case 2:
                data[at : at + 4] = EXTREMES[random.integers(len(EXTREMES))]
            case 3:
                del data[at : at + random.integers(1, 40)]
            case 4:
                data[at:at] = random.bytes(random.integers(1, 40))
    return bytes(data)


def pieces(data, random):
    cuts = [0, *sorted(random.integers(0, len(data) + 1, random.integers(12))), len(data)]
    return [data[start:end] for start, end in pairwise(cuts)]


def igtl_messages(random):
    pixels = random.integers(256, size=random.integers(2, 20, 2), dtype=np.uint8)
    surface = Surface(random.normal(size=(5, 3)), random.integers(5, size=(4, 3)))
    return [
        wire.motor_slice(pixels, random.uniform(-30, 30), random.integers(9), stamp_s=1),
        wire.image(np.stack([pixels] * 3), stamp_s=2),
        wire.points(random.normal(size=(random.integers(4), 3))),
        wire.command(7, "hold"),
        wire.message("TRANSFORM", "T", np.eye(4, 3).astype(">f4").tobytes(), metadata={"a": "b"}),
        wire.message("STRING", "S", struct.pack(">HH", 3, 2) + b"hi"),
        encode(StatusMessage("S", text="fine"), version=2),
        encode(SurfaceMessage("Kidney", surface)),
    ]


def framed(chunks):
    framer = Framer(MAX_IMAGE_BYTES)
    return [packet for chunk in chunks for packet in framer.feed(chunk)]


def test_igtl_framing_does_not_depend_on_how_the_stream_is_cut(random):
    for _ in range(TRIALS // 10):
        messages = igtl_messages(random)
        packets = framed(pieces(b"".join(messages), random))
        assert [packet.body for packet in packets] == [message[58:] for message in messages]


def test_a_damaged_igtl_stream_yields_no_body_that_was_not_sent(random):
    messages = igtl_messages(random)
    bodies, refused = {message[58:] for message in messages} | {b""}, 0
    with allocating_under(1e6):
        for _ in range(TRIALS):
            stream = b"".join(mutated(m, random) if random.random() < 0.3 else m for m in messages)
            try:
                packets = framed(pieces(stream, random))
            except BrokenStream:
                refused += 1
                continue
            assert {packet.body for packet in packets if isinstance(packet, Packet)} <= bodies
    assert 0 < refused < TRIALS


def test_a_nonsensical_igtl_body_with_a_right_crc_is_a_message_or_a_fault(random):
    outcomes = set()
    sound = framed(igtl_messages(random))
    with allocating_under(8e6):
        for packet in sound * TRIALS:
            spoilt = Packet(packet.version, packet.kind, "Image", 1.0, mutated(packet.body, random))
            outcomes.add(isinstance(decode(spoilt), Fault))
            for event in Intake(PROBE, device=None, built_in_probe=False).take(spoilt, 0.0):
                if isinstance(event, Slice):
                    assert event.echoes.shape == (event.geometry.lines, event.geometry.samples)
                    assert event.echoes.dtype == np.uint8
                    assert abs(event.motor_angle_deg) <= 90
    assert outcomes == {True, False}


def test_an_igtl_size_past_the_limit_is_refused_on_the_header_alone(random):
    for size in (MAX_IMAGE_BYTES + 1, *random.integers(MAX_IMAGE_BYTES + 1, 2**63, 20)):
        with allocating_under(1e5), pytest.raises(BrokenStream, match="oversized"):
            framed([wire.header("IMAGE", size=size)])


def ndi_reply(body):
    head = b"\xc4\xa5" + struct.pack("<H", len(body))
    return b"".join(part + struct.pack("<H", crc16.arc(part)) for part in (head, body))


def ndi_body(random):
    poses = {
        handle: (Rotation.random(rng=random), random.uniform(-900, 900, 3))
        for handle in range(1, random.integers(2, 6))
    }
    tools = (
        struct.pack("<BB8fII", handle, 1, *turn.as_quat(scalar_first=True), *at_mm, 0.1, 0x31, 9)
        for handle, (turn, at_mm) in poses.items()
    )
    return bytes([len(poses)]) + b"".join(tools) + bytes(2), poses


def test_an_ndi_reply_is_read_only_when_whole_and_gives_back_its_poses(random):
    for _ in range(TRIALS // 10):
        body, poses = ndi_body(random)
        reply = ndi_reply(body)
        assert not any(protocol.complete_reply(reply[:end]) for end in range(len(reply)))
        reports = protocol.tool_reports(protocol.complete_reply(reply))
        for handle, (turn, at_mm) in poses.items():
            expected = np.column_stack([turn.as_matrix(), at_mm])
            assert np.allclose(reports[handle].tool_to_tracker[:3], expected, atol=1e-3)


def test_a_damaged_ndi_reply_is_never_taken_for_another(random):
    body, _ = ndi_body(random)
    for sent, reply in ((body, ndi_reply(body)), (b"OKAY", protocol.with_crc("OKAY"))):
        for _ in range(TRIALS):
            with suppress(protocol.NdiError):
                assert protocol.complete_reply(mutated(reply, random)) in (None, sent)


def test_a_nonsensical_ndi_body_with_a_right_crc_gives_only_rigid_poses_in_range(random):
    poses = []
    for _ in range(TRIALS):
        with suppress(protocol.NdiError):
            reports = protocol.tool_reports(mutated(ndi_body(random)[0], random))
            poses += [r.tool_to_tracker for r in reports.values() if r.tool_to_tracker is not None]
    assert poses
    assert all(is_rigid(pose) and np.abs(pose).max() < protocol.MAX_RANGE_MM for pose in poses)


def test_an_ndi_reply_without_end_is_refused():
    with pytest.raises(protocol.NdiError, match="no end"):
        protocol.complete_reply(b"0" * (protocol.MAX_REPLY_BYTES + 1))


def vol_file(random):
    volumes, frames, lines, samples = random.integers((1, 2, 2, 2), (3, 5, 9, 30))
    pixels = random.integers(256, size=(volumes * frames, lines, samples), dtype=np.uint8)
    header = struct.pack("<7i", 0, volumes, frames, lines, samples, 8, 700)
    motor = PROBE.motor.model_copy(update={"frames": int(frames)})
    return header + pixels.tobytes(), pixels, PROBE.model_copy(update={"motor": motor})


def test_a_vol_file_gives_back_its_samples_or_one_message_that_names_it(random, tmp_path):
    path, refusals = tmp_path / "sweep.vol", []
    with allocating_under(2e6):
        for _ in range(TRIALS // 4):
            data, pixels, probe = vol_file(random)
            path.write_bytes(data)
            assert np.array_equal([one.echoes for one in read_slices(path, probe)], pixels)
            path.write_bytes(mutated(data, random))
            try:
                assert sum(one.echoes.size for one in read_slices(path, probe)) <= len(data)
            except InputError as error:
                refusals.append(str(error))
    assert refusals
    assert all(text.startswith(str(path)) and "\n" not in text for text in refusals)


@pytest.mark.parametrize("size_bytes", [100, MAX_PIXEL_BYTES + 1])
def test_vol_counts_and_sizes_past_the_limit_allocate_nothing(tmp_path, size_bytes):
    path = tmp_path / "sweep.vol"
    with path.open("wb") as file:
        file.write(struct.pack("<7i", 0, 2**31 - 1, 80, 128, 2**31 - 1, 8, 700))
        file.truncate(size_bytes)
    with allocating_under(1e6), pytest.raises(InputError, match=r"sweep\.vol"):
        read_slices(path, PROBE)
