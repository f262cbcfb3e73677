import re
import shutil
import subprocess

import pytest

from tests.geo.support import MAP, MONTHS, SITE, rows

# Stands in for a reader: moves the slider and the pointer, and notes what the page then shows.
READER = """<script type="module">
const element = (id) => document.getElementById(id);
const map = element("map"), edges = map.getBoundingClientRect();
function look(frame, across, down) {
  element("frame").value = frame;
  element("frame").dispatchEvent(new Event("input"));
  const at = {clientX: edges.left + across * edges.width, clientY: edges.top + down * edges.height};
  map.dispatchEvent(new PointerEvent("pointermove", at));
  const [red] = map.getContext("2d").getImageData(across * map.width, down * map.height, 1, 1).data;
  return [element("label").value, element("reading").textContent.split(": ")[1], red < 100].join();
}
const poll = setInterval(() => {
  if (!map.getContext("2d").getImageData(0, 0, 1, 1).data[3]) return;
  clearInterval(poll);
  document.title = [look(2, 0.06, 0.06), look(1, 0.06, 0.06), look(0, 0.5, 0.5)].join(";");
}, 1);
</script></body>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed.")
def test_the_slider_and_the_pointer_show_the_released_values(curator, tmp_path):
    north_west_in_march = rows(*((user, "2020-03-10", 50.95, 10.05) for user in range(700)))
    name = curator.upload(north_west_in_march, policy={"privacy_unit": "user"})
    job = curator.geo.heatmap(name, **MAP | {"epsilon": 100}, time=MONTHS, censor=SITE)
    html = job.read("report.html").decode()
    assert "default-src 'none'" in html
    page = tmp_path / "page.html"
    page.write_text(html.replace("</body>", READER))

    options = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    command = ["chromium", *options, "--virtual-time-budget=20000", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    title = re.search("<title>(.*)</title>", shown)[1]
    assert re.fullmatch(r"2020-03,700,true;2020-02,0(\.\d+)?,false;2020-01,withheld,false", title)
