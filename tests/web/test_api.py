"""The HTTP API of the real service, as a script would use it."""

import asyncio
import ssl
from contextlib import asynccontextmanager

import httpx
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from appliance.service.web_config import WebConfig
from appliance.web import uploads
from appliance.web.server import serve_web
from calibration.errors import InputError
from drivers.files.volume import write_volume
from simulators.console import GUIDANCE_FIELDS
from tests.hardware_in_loop.rig import LOOPBACK, PATIENCE_S, until
from tests.web.theatre import theatre_for

TOKEN = "0123456789abcdef0123"


@asynccontextmanager
async def api_for(folder, *, verify=True, **options):
    async with (
        theatre_for(folder, **options) as theatre,
        httpx.AsyncClient(
            base_url=theatre.url, verify=verify, trust_env=False, timeout=PATIENCE_S
        ) as client,
    ):
        yield theatre, client


def refusal(response, status):
    assert response.status_code == status, response.text
    return response.json()["detail"]


async def test_a_case_is_opened_steered_closed_and_downloaded(tmp_path, patient, plan_file):
    async with api_for(tmp_path) as (theatre, client):
        status = (await client.get("api/status")).json()
        assert (set(status), status["state"]) == (GUIDANCE_FIELDS, "waiting")
        metrics = text_string_to_metric_families((await client.get("metrics")).text)
        assert "sweepguide_state" in [family.name for family in metrics]
        assert "no case" in refusal(await client.delete("api/case"), 400)

        query = {"name": "../Doe, Jane.nii.gz", "side": patient.side}
        case = (await client.post("api/case", params=query, content=plan_file.read_bytes())).json()
        assert case["structures"] == ["Kidney", "Tumour"]
        assert (await client.get("api/case")).json()["case"] == case
        assert not any(theatre.desk.uploads_dir.iterdir())

        assert "cannot hold" in refusal(await client.post("api/commands/hold"), 409)
        assert "no method" in refusal(await client.put("api/method?name=guess"), 400)
        assert (await client.put("api/clicks", json=[[1, 2, 3]])).is_success
        wrong_points = "[[1, 2]]", "[[1, 2, NaN]]", "[[1, 2, 1e308]]"
        for bad in (*wrong_points, "[" * 50_000, str([[1, 2, 3]] * 501)):
            assert "clicks" in refusal(await client.put("api/clicks", content=bad), 400)
        refusal(await client.put("api/clicks", content=" " * 200_000), 413)
        assert theatre.desk.clicks.tolist() == [[1, 2, 3]]

        assert "another case" in refusal(await client.delete("api/case?id=earlier"), 409)
        assert (await client.delete("api/case")).json()["id"] == case["id"]
        report = (await client.get(f"api/cases/{case['id']}/report")).text
        assert "was not tracked" in report
        assert "Jane" not in report
        refusal(await client.get("api/cases/earlier/recording"), 404)


async def test_bad_uploads_get_a_plain_message_and_leave_the_case(
    tmp_path, patient, plan_file, monkeypatch
):
    whole = plan_file.read_bytes()
    write_volume(tmp_path / "private.mhd", patient.labels)
    header = (tmp_path / "private.mhd").read_text().replace("= private", f"= {tmp_path}/private")
    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", len(whole) + 1000)

    async def endless():
        for _ in range(4):
            yield whole

    bad = [
        ("notes.txt", b"not a plan", 400, "no kind of plan"),
        ("cut.nii.gz", whole[: len(whole) // 2], 400, "cut short"),
        ("empty.nrrd", b"", 400, "empty"),
        ("header.mha", header, 400, "another file"),
        ("header.nrrd", f"NRRD0004\ndata file: {tmp_path}/private.raw\n\n", 400, "another file"),
        ("big.nii.gz", whole * 2, 413, "up to"),
        ("endless.nii.gz", endless(), 413, "up to"),
    ]
    async with api_for(tmp_path, plan=patient.plan) as (theatre, client):
        case, folder = theatre.desk.case, theatre.desk.uploads_dir
        for name, content, status, cause in bad:
            query = {"name": name, "side": patient.side}
            message = refusal(await client.post("api/case", params=query, content=content), status)
            assert message.startswith(f"{name}: ")
            assert cause in message
        for query, cause in [
            ("name=plan.nii.gz", "side"),
            ("name=plan.nii.gz&side=both", "side"),
            ("name=..&side=left", "file name"),
            ("name=plan.nii.gz&side=left&kidney=liver", "no structure"),
        ]:
            assert cause in refusal(await client.post(f"api/case?{query}", content=whole), 400)

        _, sender = await asyncio.open_connection(LOOPBACK, theatre.web.port)
        sender.write(
            b"POST /api/case?name=plan.nii.gz&side=left HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Length: %d\r\n\r\n%b" % (len(whole) + 1, whole)
        )
        await until(lambda: any(folder.iterdir()))
        sender.close()
        await until(lambda: not any(folder.iterdir()))
        assert theatre.desk.case is case


async def test_other_sites_are_refused_on_loopback(tmp_path, patient):
    web = WebConfig(port=0, hosts=["Bedside.test"])
    async with api_for(tmp_path, plan=patient.plan, web=web) as (theatre, client):
        for host in ("localhost", "localhost:9000", "[::1]:80", "bedside.test"):
            assert (await client.get("api/status", headers={"Host": host})).is_success
        for host in ("other.test", "localhost.other.test:8080", "localhost:80@other.test", ""):
            for path in ("", "api/status", "metrics"):
                assert "web.hosts" in refusal(await client.get(path, headers={"Host": host}), 403)
        for origin in ("http://other.test", "null", f"http://{LOOPBACK}:1"):
            refusal(await client.delete("api/case", headers={"Origin": origin}), 403)
        assert theatre.desk.case
        for path in ("docs", "openapi.json", "static/%2e%2e/server.py"):
            refusal(await client.get(path), 404)
        closed = await client.delete("api/case", headers={"Origin": theatre.url.rstrip("/")})
        assert closed.is_success
        assert "frame-ancestors 'none'" in closed.headers["Content-Security-Policy"]


async def test_a_token_and_tls_guard_everything_but_the_pages_own_files(tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    issued = authority.issue_cert(LOOPBACK)
    issued.cert_chain_pems[0].write_to_path(tmp_path / "certificate.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    (tmp_path / "token").write_text(f"{TOKEN}\r\n")
    files = {"token_file": "token", "certificate_file": "certificate.pem", "key_file": "key.pem"}
    web = WebConfig(port=0, **files).relative_to(tmp_path)
    async with api_for(tmp_path, web=web, verify=trust) as (theatre, client):
        assert theatre.url.startswith("https://")
        assert (await client.get("")).is_success
        for path in ("api/status", "metrics", "api/page/live", "api/sign-in"):
            for headers in ({}, {"Authorization": "Bearer guess"}, {"Cookie": "sweepguide=x"}):
                refusal(await client.get(path, headers=headers), 401)
        welcome = await client.post("api/sign-in", headers={"Authorization": f"Bearer {TOKEN}"})
        assert TOKEN not in welcome.headers["Set-Cookie"]
        assert {"Secure", "HttpOnly"} <= set(welcome.headers["Set-Cookie"].split("; "))
        assert (await client.get("api/status")).json()["state"] == "waiting"
        with pytest.raises(httpx.TransportError):
            await client.get(theatre.url.replace("https", "http"))

        (tmp_path / "short").write_text("1234")
        for change, cause in [
            ({"token_file": tmp_path / "short"}, "short: a token is 16"),
            ({"key_file": tmp_path / "token"}, "PEM certificate"),
            ({"port": theatre.web.port}, "already in use"),
        ]:
            with pytest.raises(InputError, match=cause):
                await serve_web(theatre.desk, web.model_copy(update=change)).__aenter__()


@pytest.mark.parametrize(
    "given", [{}, {"token_file": "token"}, {"certificate_file": "a.pem", "key_file": "b.pem"}]
)
def test_another_address_needs_a_token_and_tls(given):
    assert WebConfig(**given).bind.is_loopback
    with pytest.raises(ValidationError, match="needs a token and TLS"):
        WebConfig(bind="0.0.0.0", **given)
