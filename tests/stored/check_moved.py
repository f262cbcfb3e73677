"""Each archive is as whole after a move to PostgreSQL, and after a backup of that is restored."""

from contextlib import closing

import pytest
from sqlalchemy import make_url

from tests.stored.test_archives import ARCHIVES, unpack
from tests.stored.transcript import cut_to
from tests.support.service import Service
from tests.veilstat_server.backup.test_recovery import operate
from veilstat_server.db.database import Database
from veilstat_server.ledger import holds


def require_whole(service, transcript, changed, restored=False):
    for exchange in transcript.exchanges:
        if not exchange.route.startswith(changed):
            reply = transcript.send(service, exchange)
            if restored and "/ledger" in exchange.route:  # budgets were withdrawn and given back
                entries, known = reply["body"]["entries"], exchange.reply["body"]["entries"]
                entries[:] = [e for e in entries if e["at"] <= max(k["at"] for k in known)]
            assert cut_to(exchange.reply, reply) == exchange.reply, exchange.route


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_nothing_is_lost_on_the_way_to_postgresql_and_back(archive, tmp_path, postgres_url):
    transcript = unpack(archive, tmp_path)
    moved = {"data_dir": tmp_path / "data", "url": postgres_url}
    assert operate("move-state", **moved).startswith("ok")
    with Service(tmp_path, database_url=postgres_url, job_workers=0) as service:
        require_whole(service, transcript, changed=("/v1/access-log",))
        assert operate("backup", tmp_path / "backup", **moved).startswith("ok")
    with closing(Database(make_url(postgres_url))) as database, database.write() as connection:
        holds.lift(connection)  # the archive is on hold, and such a ledger cannot end another
    assert operate("export-ledger", tmp_path / "ledger", **moved).startswith("ok")
    assert operate("restore", tmp_path / "backup", data_dir=tmp_path / "back").startswith("ok")
    with Service(tmp_path, data_dir=tmp_path / "back", job_workers=0) as service:
        service.admin.operations.supply_ledger(tmp_path / "ledger")
        require_whole(service, transcript, changed=("/v1/access-log", "/v1/hold"), restored=True)
