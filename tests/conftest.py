import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants
from sqlalchemy import URL, create_engine, make_url

from tests.support.service import Service, unique_name
from veilstat_server.db.database import Database
from veilstat_server.db.migrate import migrate
from veilstat_server.settings import Settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws the constants in whichever of our modules are imported, and under xdist
# those differ from run to run. It has no setting to stop that.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", Constants)
# A client with no key would otherwise send the tokens of whoever runs the tests.
os.environ["XDG_STATE_HOME"] = os.devnull


@pytest.fixture(scope="session")
def reference():
    """The folder of public data sets and peers' outputs, which the project does not ship."""
    default = Path(__file__).parents[2] / "shared"
    folder = Path(os.environ.get("VEILSTAT_REFERENCE_DIR", default))
    if not (folder / "data").is_dir():
        pytest.skip("No reference data: set VEILSTAT_REFERENCE_DIR.")
    return folder.resolve()


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """Shared by all tests. One that kills a service, or needs settings, starts its own."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture(scope="session")
def curator(service):
    return service.new_caller("curator")


@pytest.fixture(scope="session")
def analyst(service):
    return service.new_caller("analyst")


@pytest.fixture
def postgres_url():
    """A new, empty database on the server that VEILSTAT_TEST_POSTGRES_URL names."""
    if not (server_url := os.environ.get("VEILSTAT_TEST_POSTGRES_URL")):
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("No PostgreSQL server: set VEILSTAT_TEST_POSTGRES_URL.")
    name = unique_name("test")
    server = create_engine(server_url, isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield make_url(server_url).set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """A migrated, empty state database of each kind."""
    if request.param == "sqlite":
        url = URL.create("sqlite", database=str(tmp_path / "state.sqlite"))
    else:
        url = make_url(request.getfixturevalue("postgres_url"))
    opened = Database(url)
    migrate(opened)
    yield opened
    opened.close()


@pytest.fixture(scope="session")
def local_settings(tmp_path_factory):
    """For an engine in the tests' own process: see `tests.support.local_release`."""
    chosen = Settings(data_dir=tmp_path_factory.mktemp("engine"))
    chosen.scratch_dir.mkdir()
    chosen.rows_dir.mkdir()
    return chosen
