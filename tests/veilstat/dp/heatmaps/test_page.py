import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.veilstat.dp.heatmaps.support import MAP, MONTHS, SITE, rows
from tests.veilstat_server.console.browser import chromium

RED_AT = """(map, [across, down]) =>
  map.getContext("2d").getImageData(across * map.width, down * map.height, 1, 1).data[0]"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed.")
def test_the_slider_and_the_pointer_show_the_released_values(curator, tmp_path):
    north_west_in_march = rows(*((user, "2020-03-10", 50.95, 10.05) for user in range(700)))
    name = curator.upload(north_west_in_march, policy={"privacy_unit": "user"})
    job = curator.geo.heatmap(name, **MAP | {"epsilon": 100}, time=MONTHS, censor=SITE)
    report = job.download("report.html", tmp_path)
    assert "default-src 'none'" in report.read_text()

    with chromium() as browser:
        page = browser.new_page()
        page.goto(report.as_uri())
        expect(page.locator("#frame")).to_have_attribute("aria-valuetext", "2020-01")
        canvas = page.locator("#map")
        size = canvas.bounding_box()
        for frame, place, month, reading, is_dark in [
            ("2", 0.06, "2020-03", "700", True),
            ("1", 0.06, "2020-02", r"0(\.\d+)?", False),
            ("0", 0.5, "2020-01", "withheld", False),
        ]:
            page.locator("#frame").fill(frame)
            expect(page.locator("#label")).to_have_text(month)
            canvas.hover(position={"x": place * size["width"], "y": place * size["height"]})
            expect(page.locator("#reading")).to_have_text(re.compile(f": {reading}$"))
            assert (canvas.evaluate(RED_AT, [place, place]) < 100) == is_dark
