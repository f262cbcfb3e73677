"""Each archive is as whole after a move to PostgreSQL, and after a backup of that is restored."""

import pytest

from tests.operations.test_recovery import operate
from tests.stored.test_archives import ARCHIVES, unpack
from tests.stored.transcript import cut_to
from tests.support.service import Service


def require_whole(service, transcript, changed):
    for exchange in transcript.exchanges:
        if not exchange.route.startswith(changed):
            reply = transcript.send(service, exchange)
            assert cut_to(exchange.reply, reply) == exchange.reply, exchange.route


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_nothing_is_lost_on_the_way_to_postgresql_and_back(archive, tmp_path, postgres_url):
    transcript = unpack(archive, tmp_path)
    moved = {"data_dir": tmp_path / "data", "url": postgres_url}
    assert operate("move-state", **moved).startswith("ok")
    with Service(tmp_path, database_url=postgres_url, job_workers=0) as service:
        require_whole(service, transcript, changed=("/v1/access-log",))
        assert operate("backup", tmp_path / "backup", **moved).startswith("ok")
    assert operate("restore", tmp_path / "backup", data_dir=tmp_path / "back").startswith("ok")
    with Service(tmp_path, data_dir=tmp_path / "back", job_workers=0) as service:
        require_whole(service, transcript, changed=("/v1/access-log", "/v1/hold"))
