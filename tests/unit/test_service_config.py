from ipaddress import ip_address
from pathlib import Path

import pytest

from appliance.service.config import read_config
from calibration.errors import InputError

MINIMAL = '[scanner]\nprobe = "4dc7"\n'


def read(folder, text):
    path = folder / "service.toml"
    path.write_bytes(text.encode())
    return read_config(path)


def test_defaults_stay_on_loopback(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/sweepguide")
    config = read(tmp_path, "\ufeff" + MINIMAL.replace("\n", "\r\n"))
    assert (config.scanner.host, config.scanner.port) == ("127.0.0.1", 18944)
    assert (str(config.console.bind), config.console.port) == ("127.0.0.1", 18945)
    assert (str(config.web.bind), config.web.port) == ("127.0.0.1", 8080)
    assert (config.scanner.probe, config.state_dir) == ("4dc7", Path("/var/lib/sweepguide"))


def test_paths_are_relative_to_the_file(tmp_path):
    config = read(tmp_path, 'state_dir = "state"\n[scanner]\nprobe = "probe.toml"')
    assert config.state_dir == tmp_path / "state"
    assert config.scanner.probe == str(tmp_path / "probe.toml")


def test_allow_takes_addresses_and_networks(tmp_path):
    text = MINIMAL + '[console]\nbind = "0.0.0.0"\nallow = ["192.0.2.7", "198.51.100.0/24"]'
    one, many = read(tmp_path, text).console.allow
    assert one.num_addresses == 1
    assert ip_address("198.51.100.9") in many


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("[scanner", "not TOML"),
        ("[scanner]", "scanner.probe"),
        (MINIMAL + "prot = 1", "scanner.prot"),
        (MINIMAL + '[registration]\nmethod = "magic"', "no method 'magic'"),
        (MINIMAL + "port = 70000", "scanner.port"),
        (MINIMAL + 'host = "a..b"', "scanner.host"),
        (MINIMAL + '[console]\nbind = "0.0.0.0"', "console.allow"),
        (MINIMAL + '[console]\nallow = ["theatre"]', "console.allow"),
        (MINIMAL + '[console]\nallow = ["192.0.2.7/24"]', "host bits"),
    ],
)
def test_a_fault_names_the_file_and_the_key(tmp_path, text, words):
    with pytest.raises(InputError, match=rf"service\.toml.*{words}"):
        read(tmp_path, text)
