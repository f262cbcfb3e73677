"""Data directories that released versions wrote must open whole. `write.py` fills them."""

import csv
import io
import tarfile
from pathlib import Path

import pytest

from tests.stored.transcript import Transcript, cut_to
from tests.stored.write import CARDS
from tests.support.service import ADMIN_KEY, Service
from veilstat_client import BudgetExhausted, Conflict

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def unpack(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    transcript = Transcript.model_validate_json((folder / "transcript.json").read_text())
    transcript.keys["admin"] = ADMIN_KEY  # the archive's is too short to start a service with
    return transcript


def released(job):
    return list(csv.DictReader(io.StringIO(job.read("data.csv").decode())))


class Opened:
    def __init__(self, service, transcript):
        self.service, self.transcript = service, transcript
        self.owner, self.analyst = (
            service.caller(name, transcript.keys[name]) for name in ("owner", "analyst")
        )
        # Before any test changes the state.
        self.replies = [transcript.send(service, each) for each in transcript.exchanges]


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name)
def opened(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    transcript = unpack(request.param, folder)
    with Service(folder) as service:
        yield Opened(service, transcript)


def test_there_is_an_archive():
    assert ARCHIVES


def test_every_read_and_retry_gets_the_reply_that_it_got(opened):
    for exchange, reply in zip(opened.transcript.exchanges, opened.replies, strict=True):
        assert cut_to(exchange.reply, reply) == exchange.reply, exchange.route


def test_what_was_paid_for_can_still_be_read(opened):
    paid = [each for each in opened.transcript.exchanges if "epsilon" in (each.body or {})]
    assert len(paid) == 5
    for exchange in paid:
        first = exchange.reply["body"]
        route, part = ("queries", "rows") if "rows" in first else ("jobs", "files")
        assert opened.analyst.http.get(f"/v1/{route}/{first['id']}").json()[part] == first[part]


def test_spending_goes_on_from_where_it_was(opened):
    analyst = opened.analyst
    assert analyst.budgets.get("people")["epsilon_spent"] == 1.425
    with pytest.raises(BudgetExhausted):
        analyst.query("SELECT COUNT(*) FROM people", epsilon=6.576)
    [row] = analyst.query("SELECT COUNT(*) AS n FROM people", epsilon=6.575).rows
    assert row["n"] == pytest.approx(39, abs=4)

    before = analyst.budgets.get("visits")["rho_spent"]
    answer = analyst.query("SELECT COUNT(*) FROM visits", epsilon=0.25)
    assert analyst.budgets.get("visits")["rho_spent"] == pytest.approx(
        before + answer.charged["rho"]
    )


def test_deleted_names_keep_their_spending_and_their_hold(opened, tmp_path):
    owner, admin = opened.owner, opened.service.admin
    admin.clients.create("deleted", role="analyst")
    assert owner.budgets.grant("people", "deleted", epsilon=1)["epsilon_spent"] == 0.425

    (file := tmp_path / "gone.csv").write_text("x\n1\n")
    owner.datasets.upload("gone", file)
    owner.policies.set("gone", privacy_unit=None, budget={"epsilon": 1})
    assert owner.budgets.list("gone")["total"]["epsilon_spent"] == 0.75
    with pytest.raises(Conflict, match="restored"):
        owner.query("SELECT COUNT(*) FROM gone", epsilon=0.1)


def test_keys_give_the_same_pseudonyms_and_undo_what_they_masked(opened):
    masking = opened.owner.anonymization
    job = opened.owner.jobs.get(opened.transcript.jobs["masking"])
    old, new = released(job), released(masking.run("people", recipe="masking"))
    masked = [
        sorted((row["person"], row["card"], row["age"]) for row in rows) for rows in (old, new)
    ]
    assert masked[0] == masked[1]
    cards = masking.decrypt("people", [row["card"] for row in old], key="cards")
    assert len(cards) == 39
    assert set(CARDS.values()) < set(cards)
    assert "5000-0035" not in cards  # erased
    assert "Capital" in masking.detokenize("people", job.id, [row["region"] for row in old])


def test_a_version_is_added_with_the_reading_options_that_were_frozen(opened, tmp_path):
    [exchange] = (each for each in opened.transcript.exchanges if each.form == {"mode": "append"})
    (file := tmp_path / "more.csv").write_text(exchange.file)
    added = opened.owner.datasets.add_version("people", file, mode="append")
    assert (added["version"], added["rows"]) == (4, 49)


def test_tallies_decode_and_take_more_reports(opened):
    collections = opened.owner.collections
    collections.add_reports("os", {"values": [1] * 100})
    shares = [row["share"] for row in collections.estimates("os")["estimates"]]
    assert sorted(shares) == pytest.approx([1 / 8, 7 / 8], abs=0.01)
    assert collections.heatmap("places").result["reports"] == 3
    assert collections.estimates("apps")["reports"] == 2


def test_jobs_that_were_waiting_run(opened):
    jobs = opened.transcript.jobs
    assert "cells.csv" in opened.analyst.jobs.get(jobs["paid"]).files
    assert opened.owner.jobs.get(jobs["exact"]).result["rows"] == 3


def test_an_old_append_can_be_taken_back(opened):
    datasets = opened.owner.datasets
    rows = {one["version"]: one["rows"] for one in datasets.versions("people")}
    assert datasets.undo_append("people", 3)["rows_removed"] == rows[3] - rows[2] > 0
