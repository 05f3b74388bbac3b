"""The real service, a simulated scanner and headless Chromium, all on loopback."""

import asyncio
import os
import shutil
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from appliance.service.config import Config
from appliance.service.service import Service
from appliance.service.web_config import WebConfig
from appliance.web.server import serve_web
from calibration.probe import BUILT_IN_PROBES
from simulators.scanner import ScannerSimulator, looped, single_slices
from tests.hardware_in_loop.rig import LOOPBACK, PATIENCE_S, ScannerPort, running

PROBE = BUILT_IN_PROBES["4dc7"]
TABLET, MONITOR = {"width": 1024, "height": 768}, {"width": 1920, "height": 1080}
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=1000 * PATIENCE_S)


class Theatre:
    """The scanner and the page's server can each be stopped and started again."""

    def __init__(self, slices):
        self._frames = single_slices(looped(slices, PROBE))
        self._scanning, self._serving = AsyncExitStack(), AsyncExitStack()
        self.scanner_port, self.service, self.url = 0, None, None
        self.web = WebConfig(port=0)

    @property
    def desk(self):
        return self.service.desk

    async def start_scanner(self):
        port = asyncio.get_running_loop().create_future()
        scanning = ScannerSimulator(self._frames, PROBE).run(
            LOOPBACK, self.scanner_port, port.set_result
        )
        await self._scanning.enter_async_context(running(scanning))
        self.scanner_port = await port

    async def stop_scanner(self):
        await self._scanning.aclose()
        # The thread that fetches frames may still be inside the generator.
        while self._frames.gi_running:  # noqa: ASYNC110
            await asyncio.sleep(0.005)

    async def start_web(self):
        self.url = await self._serving.enter_async_context(serve_web(self.desk, self.web))
        port = int(self.url.rstrip("/").rpartition(":")[2])
        self.web = self.web.model_copy(update={"port": port})

    async def stop_web(self):
        await self._serving.aclose()


@asynccontextmanager
async def theatre_for(folder, slices=(), *, plan=None, web=None, **tables):
    theatre = Theatre(slices)
    theatre.web = web or theatre.web
    try:
        if slices:
            await theatre.start_scanner()
        async with AsyncExitStack() as stack:
            if not slices:
                theatre.scanner_port = (await stack.enter_async_context(ScannerPort())).port
            config = Config(
                state_dir=folder / "state",
                scanner={"probe": "4dc7", "port": theatre.scanner_port},
                console={"port": 0},
                recording={"min_free_gb": 0},
                **tables,
            )
            theatre.service = Service(config, PROBE, plan)
            await stack.enter_async_context(running(theatre.service.run()))
            await theatre.service.ready.wait()
            stack.push_async_callback(theatre.stop_web)
            await theatre.start_web()
            yield theatre
    finally:
        await theatre.stop_scanner()


@asynccontextmanager
async def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
        try:
            yield browser
        finally:
            await browser.close()


@asynccontextmanager
async def page_at(url, *, refused=(), before=None, **options):
    """A page that must ask only the appliance, and log no error but for `refused` requests."""
    errors, asked = [], []

    def note(message):
        expected = message.text.startswith("Failed to load resource") and any(
            words in message.text for words in refused
        )
        if message.type == "error" and not expected:
            errors.append(message.text)

    async with chromium() as browser:
        page = await browser.new_page(**{"viewport": TABLET, "has_touch": True, **options})
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: asked.append(request.url))
        if before:
            await before(page)
        await page.goto(url)
        try:
            yield page
        finally:
            assert errors == []
    assert [one for one in asked if not one.startswith(url)] == []


async def reaches(page, state):
    await expect(page.locator("#state")).to_have_text(state)


COUNT_PIXELS = """([id, rgb]) => {
  const canvas = document.getElementById(id);
  const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let n = 0; n < data.length; n += 4) {
    count += rgb.every((level, channel) => Math.abs(data[n + channel] - level) < 20);
  }
  return count;
}"""
INKS = {
    "Kidney": [0x3D, 0xDC, 0x84],
    "Tumour": [0xFF, 0x6A, 0xD5],
    "Instrument": [0x35, 0xE0, 0xFF],
}


async def ink(page, canvas, name):
    """How many of a canvas's pixels have a structure's colour."""
    return await page.evaluate(COUNT_PIXELS, [canvas, INKS[name]])


async def eventually(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not (answer := await condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return answer


async def shows_outline(page, canvas, name):
    async def is_drawn():
        return await ink(page, canvas, name) >= 20

    await eventually(is_drawn)
