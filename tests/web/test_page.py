"""The page in headless Chromium, against the real service and the simulated scanner."""

import asyncio
import re
from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest
import pyvista
from PIL import Image
from playwright.async_api import Error as BrowserError
from playwright.async_api import expect
from scipy import ndimage

from appliance.guidance.kidney.methods import METHODS
from appliance.service.web_config import WebConfig
from calibration.geometry import transducer_points_mm
from calibration.transforms import LPS_TO_RAS
from drivers.imaging.sweep import Slice
from tests.hardware_in_loop.bedside import leave_crashed
from tests.hardware_in_loop.rig import until
from tests.web.theatre import (
    MONITOR,
    PROBE,
    TABLET,
    eventually,
    ink,
    page_at,
    reaches,
    shows_outline,
    theatre_for,
)

FRAMES = PROBE.motor.frames
CANVASES = "slice", "across", "level"
HEAR_NOTES = """window.notesHz = [];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (when) {
  notesHz.push(this.frequency.value);
  start.call(this, when);
};"""


@pytest.fixture(scope="module")
def slices(patient):
    """Two sweeps in which the rod is nearest to the tumour."""
    return [patient.slice_at(number) for number in range(4 * FRAMES, 6 * FRAMES)]


async def pixels_of(page, canvas):
    """As the operator sees them, and where on the page they start."""
    box = {name: int(value) for name, value in (await page.locator(canvas).bounding_box()).items()}
    picture = Image.open(BytesIO(await page.screenshot(clip=box))).convert("RGB")
    return np.asarray(picture, int), np.array([box["x"], box["y"]])


async def green_in_3d(page):
    red, green, _ = (await pixels_of(page, "#model"))[0][:-30].transpose(2, 0, 1)
    return np.sum(green > red + 40)


async def downloaded(page, link):
    async with page.expect_download() as download:
        await page.get_by_role("link", name=link).tap()
    return await (await download.value).path()


async def assert_fits_the_screen(page):
    width, height = page.viewport_size.values()
    for control in await page.locator("button:visible, select:visible").all():
        box = await control.bounding_box()
        assert min(box["width"], box["height"]) >= 44
        assert box["x"] + box["width"] <= width
        assert box["y"] + box["height"] <= height


async def test_a_whole_case_from_upload_to_report(tmp_path, patient, plan_file, slices):
    async with (
        theatre_for(tmp_path, slices, instrument={"diameter_mm": 5}) as theatre,
        page_at(theatre.url, before=lambda page: page.add_init_script(HEAR_NOTES)) as page,
    ):
        desk = theatre.desk
        await page.tap("#open")
        await page.set_input_files("#files", plan_file)
        await expect(page.locator("#kidney option")).to_have_count(3)
        await expect(page.locator("#confirm")).to_be_disabled()
        await page.tap(f"[value={patient.side}]")
        await page.get_by_role("button", name=f"Confirm the {patient.side} kidney").tap()
        await reaches(page, "tracking")
        await expect(page.locator("#bound")).to_have_text(re.compile(r"[0-5]\.\d mm"))
        await asyncio.gather(
            *(shows_outline(page, "slice", one) for one in ("Tumour", "Instrument"))
        )
        await shows_outline(page, "across", "Kidney")
        await eventually(lambda: green_in_3d(page))

        await expect(page.locator("#nearness.warning")).to_have_text(re.compile(r"NEAR.* [0-5] mm"))
        await eventually(lambda: page.evaluate("notesHz.some((hz) => hz > 900)"))

        await page.tap("#mark")
        await expect(page.locator("#slice-caption")).to_have_text("Tap the edge")
        await page.tap("#slice", position={"x": 300, "y": 60})
        await expect(page.locator("#reason")).to_contain_text("clicks lie")
        await page.tap("#undo")
        await reaches(page, "tracking")
        assert len(desk.clicks) == 0

        async def holds_and_resumes():
            """A busy machine can break a hold, by starving the scanner."""
            await page.tap("#hold")
            with suppress(BrowserError):
                await page.get_by_role("button", name="Resume").tap(timeout=3000)
                return True
            return False

        await eventually(holds_and_resumes)
        await page.select_option("#method", METHODS[1])
        await until(lambda: desk.case.method == METHODS[1])
        await page.tap("#reacquire")
        await assert_fits_the_screen(page)

        await page.tap("#close")
        await page.tap("#finish")
        recording = await downloaded(page, "Download recording")
        assert recording.read_bytes() == desk.last_case.recording.read_bytes()
        report = (await downloaded(page, "Download report")).read_text()
        await page.tap("#done")
        await reaches(page, "waiting")
        await assert_fits_the_screen(page)

        paper = await page.context.browser.new_page()
        await paper.set_content(report)
        words = await paper.inner_text("body")
        for part in (f"{patient.side.title()} kidney", "Median", "resume", "reacquire", METHODS[1]):
            assert part in words
        assert await paper.locator("svg image").count() == 1
        for size in ("A4", "Letter"):
            assert len(re.findall(rb"/Type /Page\b", await paper.pdf(format=size))) == 1


async def test_outlines_go_within_a_second_of_any_loss_and_come_back(tmp_path, patient, slices):
    async def prepare(page):
        await page.clock.install()
        await page.add_init_script(HEAR_NOTES)

    async def assert_blank():
        assert [await ink(page, canvas, "Kidney") for canvas in CANVASES] == [0, 0, 0]
        assert await green_in_3d(page) == 0

    async def is_stopped_while_outlined():
        await page.clock.resume()
        await shows_outline(page, "across", "Kidney")
        await eventually(lambda: green_in_3d(page))
        with suppress(BrowserError):  # On a busy machine that moment may have passed.
            await page.clock.pause_at(await page.evaluate("Date.now()") / 1000 + 0.2)
            return await ink(page, "across", "Kidney")
        return False

    async with (
        theatre_for(tmp_path, slices, plan=patient.plan) as theatre,
        page_at(theatre.url, refused=["net::ERR_"], before=prepare) as page,
    ):
        await page.tap("#sound")
        # A cut cable gives no error, only silence. The page's own clock makes the second exact.
        await eventually(is_stopped_while_outlined)
        await page.route("**/api/**", lambda _: None)
        await page.clock.run_for(1000)
        assert await page.text_content("#state") == "No link"
        await assert_blank()
        await page.unroute_all(behavior="ignoreErrors")
        await page.clock.resume()
        await shows_outline(page, "slice", "Kidney")

        await theatre.stop_web()
        await reaches(page, "No link")
        await expect(page.locator("#hold")).to_be_disabled()
        await assert_blank()
        await theatre.start_web()
        await shows_outline(page, "slice", "Kidney")

        await theatre.stop_scanner()
        await reaches(page, "lost")
        await assert_blank()
        await expect(page.locator("#alarms.sounding")).to_contain_text("scanner")
        await expect(page.locator(".warning")).to_have_count(0)
        # The first two notes only showed that the sound works.
        assert 0 < max((await page.evaluate("notesHz"))[2:]) < 900
        await theatre.start_scanner()
        await shows_outline(page, "slice", "Kidney")


def bead_slices(bead_mm):
    """A grey ball, 10 mm across, under a motor that turns while it fires."""
    geometry, step_deg = PROBE.geometry(128, 480), PROBE.motor.step_deg
    line, sample = np.indices((128, 480), dtype=float)
    rising = (np.arange(FRAMES) - (FRAMES - 1) / 2) * step_deg
    for index, sign in enumerate((1, -1)):
        for angle_deg in sign * rising:
            at_mm = transducer_points_mm(
                geometry, line, sample, angle_deg, travel_deg=sign * step_deg
            )
            inside = (5.5 - np.linalg.norm(at_mm - bead_mm, axis=-1)).clip(0, 1)
            yield Slice((20 + 130 * inside).astype(np.uint8), geometry, 0, 0, angle_deg, index)


async def bead_on(page, canvas):
    """The middle of the ball, found from a screenshot alone."""
    pixels, corner = await pixels_of(page, f"#{canvas}")
    grey = (np.ptp(pixels, axis=2) < 4) & (np.abs(pixels[..., 0] - 145) < 55)
    parts, count = ndimage.label(ndimage.binary_opening(grey, np.ones((3, 3))))
    if count != 1:
        return None
    return (corner + np.argwhere(parts).mean(axis=0)[::-1] + 0.5).tolist()


async def test_a_click_lands_within_half_a_millimetre(tmp_path, patient):
    place, angle_deg = 60 / (FRAMES - 1), (60 - (FRAMES - 1) / 2) * PROBE.motor.step_deg
    bead_mm = transducer_points_mm(PROBE.geometry(128, 480), 100.0, 300.0, angle_deg)
    async with (
        theatre_for(tmp_path, list(bead_slices(bead_mm)), plan=patient.plan) as theatre,
        page_at(theatre.url) as page,
    ):
        await page.fill("#part", f"{place:.2f}")
        await expect(page.locator("#slice-caption")).to_contain_text(f"{angle_deg:.0f}°")
        x, y = await eventually(lambda: bead_on(page, "slice"))
        box = await page.locator("#slice").bounding_box()
        assert x < box["x"] + box["width"] / 2, "the marked end is on the left"
        await page.mouse.click(x, y)
        await page.tap("#mark")
        for size, press in [(TABLET, page.touchscreen.tap), (MONITOR, page.mouse.click)]:
            await page.set_viewport_size(size)
            for canvas in CANVASES:
                await press(*await eventually(lambda one=canvas: bead_on(page, one)))
                await until(lambda: len(theatre.desk.clicks))
                miss_mm = np.linalg.norm(theatre.desk.clicks[0] - bead_mm)
                print(size, canvas, f"{miss_mm:.2f} mm")
                assert miss_mm < 0.5
                await page.tap("#undo")
                await until(lambda: not len(theatre.desk.clicks))


async def test_signing_in_a_bad_upload_and_names_that_look_like_markup(tmp_path, patient):
    markup, token = "<img src=x onerror=a>", "0123456789abcdef"
    (tmp_path / "token").write_text(token)
    meshes = []
    for name, surface in [("kidney", patient.plan.kidney), (markup, patient.plan.tumour)]:
        lps = surface.transformed(LPS_TO_RAS)
        meshes.append(tmp_path / f"{name}.stl")
        pyvista.PolyData.from_regular_faces(lps.points_mm, lps.triangles).save(meshes[-1])
    web = WebConfig(port=0, token_file=tmp_path / "token")
    async with (
        theatre_for(tmp_path, web=web) as theatre,
        page_at(theatre.url, refused=["400", "401"]) as page,
    ):
        for typed, answer in [("a guess", "not the token"), (token, re.compile("^$"))]:
            await page.fill("#token", typed)
            await page.keyboard.press("Enter")
            await expect(page.locator("#refusal")).to_contain_text(answer)
        await page.tap("#open")
        wrong = {"name": f"{markup}.nrrd", "mimeType": "text/plain", "buffer": b"no plan"}
        await page.set_input_files("#files", wrong)
        await expect(page.locator("#verdict")).to_contain_text(f"{markup}.nrrd: it is cut short")
        with (tmp_path / "ct.nii").open("wb") as sparse:
            sparse.truncate(600_000_000)
        await page.set_input_files("#files", tmp_path / "ct.nii")
        await expect(page.locator("#verdict")).to_contain_text("ct.nii: a plan is up to 500 MB")
        await expect(page.locator("#confirm")).to_be_disabled()

        await page.set_input_files("#files", meshes)
        await expect(page.locator("#tumour")).to_contain_text(markup)
        await page.tap(f"[value={patient.side}]")
        await expect(page.locator("#verdict")).to_contain_text(markup[:20])
        await page.tap("#confirm")
        await page.tap("#close")
        await page.tap("#finish")
        report = (await downloaded(page, "Download report")).read_text()
        assert "&lt;img src=x" in report
        assert "<img" not in report + await page.content()
        assert not any(theatre.desk.uploads_dir.iterdir())


async def test_a_resumed_case_offers_every_part_and_advice_fits_the_probe(tmp_path, patient):
    leave_crashed(tmp_path / "state", patient.plan)
    told = {}

    async def retell(route):
        with suppress(BrowserError):  # The page may have closed meanwhile.
            await route.fulfill(json=await (await route.fetch()).json() | told)

    async with theatre_for(tmp_path) as theatre, page_at(theatre.url) as page:
        await expect(page.locator("#case")).to_contain_text(f"{patient.side} kidney, opened")
        await page.route("**/api/page/panel*", retell)
        for panel, advice in [
            ({"swept_by": None}, "cannot be found with this scanner"),
            ({"swept_by": "hand", "state": "searching"}, "Fan the probe"),
            ({"state": "lost", "input_is_faulty": True}, "See the technical alarm"),
            ({"state": "lost", "slice_age_s": 0, "alarms": ["the disk is full"]}, "on the skin"),
        ]:
            told = panel
            await expect(page.locator("#advice")).to_contain_text(advice)
        await page.unroute_all(behavior="wait")

        await page.tap("#close")
        await page.tap("#finish")
        parts = [await downloaded(page, f"Download recording, part {n}") for n in (1, 2)]
        kept = theatre.desk.last_case.recordings
        assert [one.read_bytes() for one in parts] == [one.read_bytes() for one in kept]
        report = (await downloaded(page, "Download report")).read_text()
        assert "cover only the time since" in report
