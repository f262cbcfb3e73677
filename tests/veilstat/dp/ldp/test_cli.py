import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.service import unique_name
from veilstat.dp.ldp.simulation import zipf_shares
from veilstat_server.cli.main import veilstat

QUESTIONS_PAGE = Path(__file__).parents[4] / "docs" / "questions.md"


@pytest.fixture
def run(curator):
    def invoke(*arguments, status=0):
        connection = ["--url", curator.service.url, "--key", curator.key, "collections"]
        result = CliRunner().invoke(veilstat, [*connection, *map(str, arguments)])
        assert result.exit_code == status, result.output
        return result.stdout if status == 0 else result.output

    return invoke


@pytest.fixture
def sites(tmp_path):
    """As Notepad saves a list."""
    lines = ["<b>köln</b>", *(f"site{number}.example" for number in range(19)), "", ""]
    (tmp_path / "sites.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    return tmp_path / "sites.txt"


def test_a_million_devices_report_and_are_decoded_with_a_plot(run, curator, sites, tmp_path):
    name, plot = unique_name("poll"), tmp_path / "plot.html"
    assert "vsr_" in run("create", name, "--epsilon", 2, "--rappor", "k=32, h=2, m=16")
    run("simulate", name, "--devices", 10**6, "--candidates", sites, "--seed", 1)
    printed = curator.cli("collections", "estimate", name, "--candidates", sites, "--plot", plot)
    assert printed.stdout.splitlines()[2].startswith("<b>köln</b>")
    assert "1,000,000 reports; 20 of 20 values detected." in printed.stdout
    assert "&lt;b&gt;köln" in plot.read_text()
    assert "<b>köln" not in plot.read_text()
    result = json.loads(run("estimate", name, "--candidates", sites, "--json"))
    assert [one["share"] for one in result["estimates"]] == pytest.approx(
        zipf_shares(20), abs=0.006
    )


def test_a_dictionary_from_creation_to_deletion(run, tmp_path):
    name, plot = unique_name("poll"), tmp_path / "plot.html"
    assert json.loads(run("plan", "--margin", 0.1, "--epsilon", 1, "--json"))["reports"] == 450
    run("create", name, "--epsilon", 1, "--value", "yes", "--value", "no")
    run("simulate", name, "--devices", 450)
    assert "Mix made-up reports" in run("simulate", name, status=1)
    assert " 450 " in run("series", name, "--plot", plot)
    assert "450 reports in 1 step" in plot.read_text()
    assert json.loads(run("close", name, "--json"))["closed"]
    assert json.loads(run("limit", name, 5, "--json"))["reports_per_minute"] == 5
    assert "old_keys_expire_at" in run("rotate", name, "--overlap-days", 7)
    assert name in run("list")
    run("delete", name, "--yes")
    assert name not in run("list")


def test_the_manuals_defences_against_false_reports(run, tmp_path):
    page = QUESTIONS_PAGE.with_name("false-reports.md").read_text()
    script, shown = re.search(r"```sh\n([^`]*)```\s+```text\n(.*?)```", page, re.DOTALL).groups()
    name, plot, words = unique_name("poll"), tmp_path / "plot.html", re.compile(r"[a-z_]+")
    for line in script.replace(" os ", f" {name} ").splitlines():
        printed = run(*line.split()[2:])
    assert words.findall(printed) == words.findall(shown)
    for command in ("estimate", "series"):
        assert "robust_high" in run(command, name, "--false-reports", 7, "--plot", plot)
        assert "7 false reports" in plot.read_text()

    assert "vst_" in run("ticket-key", name)
    assert json.loads(run("tickets", name, "on", "--json"))["tickets"]
    limited = json.loads(run("limit", name, 5, "--per-address", "--json"))
    assert (limited["address_reports_per_minute"], limited["reports_per_minute"]) == (5, 6_000_000)
    day = json.loads(run("estimate", name, "--json"))["start"][:10]
    assert json.loads(run("drop-window", name, day, "--yes", "--json"))["reports"] == 20_000
    assert "vst_" in run("create", unique_name("poll"), "--epsilon=1", "--bounds=0,1", "--tickets")


EXAMPLES = re.findall(r"```sh\n(.*?)```\s+```text\n(.*?)```", QUESTIONS_PAGE.read_text(), re.DOTALL)


@pytest.mark.parametrize(("commands", "shown"), EXAMPLES, ids=["numbers", "sets", "pairs"])
def test_the_manuals_numbers_sets_and_pairs_are_estimated_and_plotted(
    run, tmp_path, commands, shown
):
    for line in commands.splitlines():
        printed = run(*line.split()[2:])
    name, plot, words = line.split()[-1], tmp_path / "plot.html", re.compile(r"[a-z&]+")
    assert words.findall(printed) == words.findall(shown)
    first_row = "mean" if "mean" in shown else shown.splitlines()[-4].split()[0]
    for command in ("series", "estimate"):
        assert first_row in run(command, name, "--plot", plot)
        assert first_row in plot.read_text().lower()


def test_a_long_epochs_estimates_say_when_their_values_were_taken(run, tmp_path):
    name, plot = unique_name("poll"), tmp_path / "plot.html"
    run("create", name, "--epsilon", 4, "--bounds", "0,9", "--epoch-seconds", 36_600 * 86_400)
    run("simulate", name, "--devices", 100)
    assert "from 1970-01-01" in run("estimate", name, "--plot", plot)
    assert "from 1970-01-01" in plot.read_text()


def test_googles_files_carry_a_collection_over(run, sites, tmp_path):
    first, second = unique_name("poll"), unique_name("poll")
    run("create", first, "--rappor", "k=20,h=2,m=8,p=0.25,q=0.75,f=0.25")
    crowd = ["--devices", 5000, "--candidates", sites, "--seed", 1]
    run("simulate", first, *crowd, "--save", tmp_path / "reports")
    assert "5000" in run("import", first, "reports", tmp_path / "reports")
    for kind in ("params", "counts", "map"):
        (tmp_path / kind).write_text(run("export", first, kind, "--candidates", sites))
    for kind in ("params", "counts"):
        run("import", second, kind, tmp_path / kind)
    original = json.loads(run("estimate", first, "--candidates", sites, "--json"))
    copy = json.loads(run("estimate", second, "--map", tmp_path / "map", "--json"))
    assert copy["estimates"] == original["estimates"]
    assert original["estimates"][0]["share"] == pytest.approx(zipf_shares(20)[0], abs=0.1)
