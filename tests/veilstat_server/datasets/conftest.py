import json

import pytest

from tests.support.service import unique_name
from veilstat_server.auth.access import Role, authenticate
from veilstat_server.auth.registry import create_client
from veilstat_server.datasets.catalog import all_versions, find_dataset
from veilstat_server.datasets.storage import stored_table
from veilstat_server.db.database import Database
from veilstat_server.settings import Settings


class Sheet:
    """A dataset that is made from text, and whose stored rows can be looked at."""

    def __init__(self, owner, text, **options):
        self.owner, self.name = owner, unique_name("data")
        self.route = f"/v1/datasets/{self.name}"
        self.reply = self._post("/v1/datasets", text, options, name=self.name)

    def add(self, text, mode="append", headers=None, **options):
        return self._post(f"{self.route}/versions", text, options, headers, mode=mode)

    def start_afresh(self, text, **options):
        route = f"{self.route}/versions"
        return self._post(route, text, options, mode="replace", reset_options=True)

    def set_policy(self, privacy_unit=None, **rules):
        budget = {"epsilon": 1000}
        self.owner.policies.set(self.name, privacy_unit=privacy_unit, budget=budget, **rules)

    def exact_job(self):
        body = {"quasi_identifiers": [self.reply.json()["columns"][0]["name"]]}
        job = self.owner.http.post(f"{self.route}/risk", json=body, headers={"Prefer": "wait=60"})
        assert job.json()["status"] == "done"
        return f"/v1/jobs/{job.json()['id']}/files/records.csv"

    @property
    def settings(self):
        return Settings(data_dir=self.owner.service.data_dir)

    def versions(self):
        database = Database.open(self.settings)
        with database.read() as connection:
            found = all_versions(connection, find_dataset(connection, self.name))
        database.close()
        return {version.number: version for version in found}

    def rows(self, number=None):
        versions = self.versions()
        table = stored_table(self.settings, "", versions[number or max(versions)]).read()
        return [tuple(row.values()) for row in table.to_pylist()]

    def files(self):
        parts = {part for version in self.versions().values() for part in version.parts}
        return {self.settings.rows_dir / f"{part}.duckdb" for part in parts}

    def _post(self, route, text, options, headers=None, **fields):
        if options:
            fields["options"] = json.dumps(options)
        files = {"file": ("table.csv", text.encode() if isinstance(text, str) else text)}
        return self.owner.http.post(route, data=fields, files=files, headers=headers)


@pytest.fixture
def sheet(curator):
    return lambda text, owner=curator, **options: Sheet(owner, text, **options)


@pytest.fixture
def owner(database):
    with database.write() as connection:
        key = create_client(connection, "owner", Role.CURATOR)
    return authenticate(database, key)


@pytest.fixture
def settings(request, database, tmp_path):
    url = None if database.is_sqlite else request.getfixturevalue("postgres_url")
    chosen = Settings(data_dir=tmp_path, database_url=url)
    chosen.rows_dir.mkdir()
    chosen.scratch_dir.mkdir()
    return chosen
