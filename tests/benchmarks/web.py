"""The page's first paint and picture rate, and what it adds to a console's latency.

The simulator, the service, the console and Chromium, with software WebGL, share the machine. Spells
with and without a page alternate, and each page starts with an empty cache.
"""

import asyncio
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks.service import SAMPLING_HZ, latencies_ms, tracking, verdict
from tests.web.theatre import TABLET, chromium

SPELLS, SPELL_S, SETTLING_S = 3, 8.0, 3.0
TARGET_PICTURES_PER_S, TARGET_PAINT_MS, TARGET_ADDED_MS = 15, 1000, 5
NOTE_PICTURES = """window.picturesMs = [];
const decode = createImageBitmap, draw = CanvasRenderingContext2D.prototype.drawImage;
let lastBytes;
createImageBitmap = async (blob) => Object.assign(await decode(blob), { bytes: blob.size });
CanvasRenderingContext2D.prototype.drawImage = function (bitmap, ...place) {
  draw.call(this, bitmap, ...place);
  if (this.canvas.id !== "slice" || bitmap.bytes === lastBytes) return;  // The same slice again.
  lastBytes = bitmap.bytes;
  picturesMs.push(performance.now());
};"""
FIRST_PAINT_MS = "performance.getEntriesByName('first-contentful-paint')[0].startTime"


async def spell(browser, url, console, seconds):
    await asyncio.sleep(SETTLING_S)
    alone_ms = await latencies_ms(console, seconds)
    page = await browser.new_page(viewport=TABLET)
    await page.add_init_script(NOTE_PICTURES)
    await page.goto(url)
    await asyncio.sleep(SETTLING_S)
    start_ms = await page.evaluate("performance.now()")
    watched_ms = await latencies_ms(console, seconds)
    pictures_ms = np.array(await page.evaluate("picturesMs"))
    rate = np.sum((start_ms <= pictures_ms) & (pictures_ms < start_ms + 1000 * seconds)) / seconds
    paint_ms = await page.evaluate(FIRST_PAINT_MS)
    await page.close()
    return alone_ms, watched_ms, rate, paint_ms, pictures_ms[0]


async def measure(folder, size, seconds):
    async with tracking(folder, size) as (service, console), chromium() as browser:
        url = re.search(r"http\S+", (await service.stdout.readuntil(b"/\n")).decode())[0]
        return [await spell(browser, url, console, seconds) for _ in range(SPELLS)]


def report(spells):
    alone, watched, rates, paints_ms, firsts_ms = zip(*spells, strict=True)
    met = "met" if min(rates) >= TARGET_PICTURES_PER_S else "MISSED"
    print(f"Page: {min(rates):.1f} pictures a second (target {TARGET_PICTURES_PER_S}, {met})")
    print(
        f"First paint: {max(paints_ms):.0f} ms {verdict(max(paints_ms), TARGET_PAINT_MS)}; "
        f"first ultrasound picture {max(firsts_ms):.0f} ms; the worst of {SPELLS} loads"
    )
    for name, rank in [("median", 50), ("p95", 95)]:
        before_ms, after_ms = (np.percentile(np.concatenate(one), rank) for one in (alone, watched))
        print(
            f"Console's {name} latency: {before_ms:.1f} ms, with a page {after_ms:.1f} ms, "
            f"{after_ms - before_ms:+.1f} ms {verdict(after_ms - before_ms, TARGET_ADDED_MS)}"
        )


def main():
    seconds = float(sys.argv[1]) if sys.argv[1:] else SPELL_S
    for size in SAMPLING_HZ:
        print(f"The page, on {size} input")
        with tempfile.TemporaryDirectory() as folder:
            report(asyncio.run(measure(Path(folder), size, seconds)))


if __name__ == "__main__":
    main()
