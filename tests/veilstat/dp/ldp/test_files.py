"""Google RAPPOR's files, and the ranges of time that imports make it possible to test."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from tests.support.service import unique_name
from tests.veilstat.dp.ldp.populations import names, rappor_tally
from veilstat_client import InvalidRequest
from veilstat_client.randomizers import Rappor

TINY = {"k": 4, "h": 1, "m": 2, "p": 0.25, "q": 0.75, "f": 0.5}
REPORTS = "client,cohort,bloom,prr,irr\nana,1,1000,1000,0011\nbo,1,0100,0100,0001\n"


@pytest.fixture
def file(tmp_path):
    def write(content):
        if not isinstance(content, str):
            content = "".join(",".join(map(str, row)) + "\n" for row in content)
        (tmp_path / "upload.csv").write_text(content, encoding="utf-8")
        return tmp_path / "upload.csv"

    return write


def test_params_create_a_collection_and_come_back(curator, file):
    name, text = unique_name("poll"), "k,h,m,p,q,f\n16,2,64,0.5,0.75,0.5\n"
    created = curator.collections.import_params(name, file(text.upper()), client="google_java")
    assert (created["rappor"]["hash"], created["report_key"][:4]) == ("java", "vsr_")
    assert curator.collections.export_params(name).split() == text.split()


def test_a_reports_file_starts_with_the_last_bit_and_a_counts_file_with_the_first(make, file):
    poll = make(rappor=TINY)
    add = poll.owner.collections.import_reports
    assert [add(poll.name, file(REPORTS), idempotency_key="once") for _ in range(2)] == [2, 2]
    assert poll.counts() == [[0, 0, 0, 0, 0], [2, 2, 1, 0, 0]]
    assert add(poll.name, file(poll.counts()), kind="counts") == 2
    assert poll.counts() == [[0, 0, 0, 0, 0], [4, 4, 2, 0, 0]]


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("reports", REPORTS.replace("0001\n", "1\n"), "Row 2 .* 4 digits"),
        ("reports", REPORTS.replace("0001\n", "0021\n"), "Row 2 .* 0 or 1"),
        ("reports", REPORTS.replace("bo,1", "bo,2"), "Row 2 .* from 0 to 1"),
        ("reports", REPORTS.replace("bo,1", "bo,"), "Row 2 .* cohort"),
        ("reports", "k,h,m,p,q,f\n4,1,2,0.25,0.75,0.5\n", "not a reports file"),
        ("counts", "5,1,1,1,1\n", "one for each of 2 cohorts"),
        ("counts", "5,1,1,1,1\n" * 3, "too many rows"),
        ("counts", "5,1,1,1,1\n5,1,6,1,1\n", "Row 2 .* from 0 to the total"),
        ("counts", "5,1,1\n5,1,1\n", "not a counts file"),
    ],
)
def test_a_faulty_file_is_refused_whole_with_its_cause(make, file, kind, text, cause):
    poll = make(rappor=TINY)
    with pytest.raises(InvalidRequest, match=cause):
        poll.owner.collections.import_reports(poll.name, file(text), kind=kind)
    assert poll.reports == 0


def test_an_exported_map_decodes_like_its_candidates(curator, make, file):
    rappor, values = Rappor(32, 2, 4, 0.25, 0.75, 0.5), ["007", "Köln, DE", "NA"]
    poll = make(rappor=vars(rappor))
    tally = rappor_tally(rappor, values, [0.6, 0.3, 0.1], 10**6, np.random.default_rng(1))
    curator.collections.import_reports(poll.name, file(tally.counts), kind="counts")
    text = curator.collections.export_map(poll.name, values)
    first = [
        32 * cohort + bit + 1 for cohort in range(4) for bit in rappor.bloom_bits("007", cohort)
    ]
    assert text.splitlines()[0] == ",".join(["007", *map(str, first)])
    result = curator.collections.estimates(poll.name, map_file=file(text))
    assert result == curator.collections.estimates(poll.name, candidates=values)
    assert [one["share"] for one in result["estimates"]] == pytest.approx([0.6, 0.3, 0.1], abs=0.01)
    with pytest.raises(InvalidRequest, match=r"Row 1 .* each cohort in turn"):
        curator.collections.estimates(poll.name, map_file=file([["a", *first[::-1]]]))
    assert curator.collections.export_map(poll.name, ["=1+1"]).startswith("'=1+1,")


@pytest.mark.parametrize(
    ("client", "f"),
    [
        ("google_python", 117 / 128),
        ("google_cpp", 116 / 128),
        ("google_java", 116 / 128),
        ("veilstat", 0.91),
    ],
)
def test_reports_are_decoded_with_f_as_their_client_rounded_it(curator, make, file, client, f):
    rappor, values = Rappor(32, 2, 4, 0, 1, 0.91), names(2)
    poll = make(rappor=vars(rappor))
    tally = rappor_tally(replace(rappor, f=f), values, [0.5, 0.5], 10**10, np.random.default_rng(1))
    with pytest.raises(InvalidRequest, match="Set client"):
        curator.collections.import_reports(poll.name, file(tally.counts), kind="counts")
    curator.collections.import_reports(poll.name, file(tally.counts), kind="counts", client=client)
    [estimate] = curator.collections.estimates(poll.name, candidates=values[:1])["estimates"]
    assert estimate["share"] == pytest.approx(0.5, abs=0.001)
    assert float(curator.collections.export_params(poll.name).split(",")[-1]) == pytest.approx(f)
    assert make(rappor=vars(rappor) | {"client": client}).config["rappor"]["f"] == f


def test_ranges_and_series_follow_the_windows(curator, make, file):
    rappor, values, random = Rappor(16, 1, 2, 0, 1, 0.5), names(2), np.random.default_rng(1)
    poll, collections = make(rappor=vars(rappor)), curator.collections
    for day, share in [(1, 0.2), (2, 0.4), (5, 0.9)]:
        counts = rappor_tally(rappor, values, [share, 1 - share], 10**6, random).counts
        collections.import_reports(
            poll.name, file(counts), kind="counts", at=f"2020-03-0{day}T18:00"
        )

    def brief(result):
        return result["start"][8:10], result["end"][8:10], round(result["estimates"][0]["share"], 2)

    def width(**options):
        first = collections.estimates(poll.name, candidates=values, **options)["estimates"][0]
        return first["high"] - first["low"]

    span = {"start": "2020-03-03T01:00+02:00", "end": date(2020, 3, 5)}
    assert brief(collections.estimates(poll.name, candidates=values, **span)) == ("02", "03", 0.4)
    assert sum(row[0] for row in poll.counts(**span)) == 10**6
    points = collections.series(poll.name, candidates=values, step=2)["points"]
    assert list(map(brief, points)) == [("01", "03", 0.3), ("05", "06", 0.9)]
    assert width() / width(reports_per_device=1) == pytest.approx(3**0.5, rel=0.15)
    with pytest.raises(InvalidRequest, match="later than start"):
        collections.estimates(poll.name, candidates=values, start="2021-01-01", end="2020-01-01")
