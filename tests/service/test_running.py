import importlib
import json
import re
import stat
import subprocess
import sys
from pathlib import Path

import httpx
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.service import VEILSTAT
from veilstat_server.db.schema import metadata

ROOT = Path(__file__).parents[2]


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_the_committed_openapi_document_is_current(service):
    committed = json.loads((ROOT / "openapi" / "openapi.json").read_text())
    assert service.admin.http.get("/openapi.json").json() == committed, "Run `make openapi`."


def test_every_reference_in_the_openapi_document_resolves():
    text = (ROOT / "openapi" / "openapi.json").read_text()
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', text))
    assert {"Problem"} < referred <= json.loads(text)["components"]["schemas"].keys()


def test_the_docs_page_needs_no_other_host(service):
    page = httpx.get(f"{service.url}/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) > 1
    assert all(
        asset.startswith("/") and httpx.get(service.url + asset).is_success for asset in assets
    )


def test_an_unknown_route_gets_a_problem_document(service):
    reply = service.admin.http.get("/v1/nothing")
    assert (reply.status_code, reply.json()["code"]) == (404, "not_found")


def test_only_its_owner_can_read_the_data_directory(service, curator):
    curator.upload({"x": [1]})
    kept = [service.data_dir, *service.data_dir.glob("*"), *service.data_dir.glob("rows/*")]
    assert len(kept) > 4
    assert [path for path in kept if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)] == []


def test_the_admins_key_is_made_and_shown_once(tmp_path):
    start = (
        "from veilstat_server.settings import Settings\n"
        "from veilstat_server.startup import prepare\n"
        f"for _ in range(2): print(prepare(Settings(data_dir={str(tmp_path)!r}, admin_key=None)))"
    )
    first, second = python(start).stdout.split()
    assert (len(first) > 40, second) == (True, "None")


def test_a_bad_setting_is_named(tmp_path):
    environment = {"VEILSTAT_QUERY_SECONDS": "soon"}
    command = [VEILSTAT, "serve", "--data-dir", tmp_path]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr[:23]) == (1, "VEILSTAT_QUERY_SECONDS:")


def test_the_migrations_make_the_tables_that_the_code_declares(database):
    importlib.import_module("veilstat_server.main")
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_service_and_the_command_line_load_no_heavy_library():
    loaded = "import sys, {}; print(*(name.partition('.')[0] for name in sys.modules))"
    heavy = {"scipy", "sklearn", "xgboost", "matplotlib", "pandas", "shapely", "h3", "pyreadstat"}
    assert heavy.isdisjoint(python(loaded.format("veilstat_server.main")).stdout.split())
    service = {"fastapi", "sqlalchemy", "duckdb", "numpy"}
    assert service.isdisjoint(python(loaded.format("veilstat_server.cli.main")).stdout.split())


def test_a_logged_exception_keeps_its_place_and_loses_its_message():
    logged = python(
        "import logging, structlog\n"
        "from veilstat_server.logs import configure_logs; configure_logs()\n"
        "for log in (structlog.get_logger(), logging.getLogger('a.library')):\n"
        "    try: int('zebra')\n"
        "    except ValueError: log.exception('failed')"
    ).stderr
    assert [json.loads(line)["error"] for line in logged.splitlines()] == ["ValueError"] * 2
    assert "zebra" not in logged
