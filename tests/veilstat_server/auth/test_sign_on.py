"""People who sign on, at a running service: their clients, roles and logins."""

import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from io import BytesIO

import httpx
import pytest
from sqlalchemy import delete, select

from tests.support.provider import SmallProvider
from tests.support.service import Service, unique_name
from tests.veilstat_server.backup.test_recovery import count, operate
from veilstat.core import errors
from veilstat_client import (
    BudgetExhausted,
    Client,
    Conflict,
    Forbidden,
    NotFound,
    SignOnFailed,
    Unauthorized,
    log_in,
    log_out,
)
from veilstat_client.logins import Login, StoredLogin
from veilstat_server.auth.callers import Role
from veilstat_server.auth.db import clients
from veilstat_server.auth.people import WITH_CLIENTS, Claims, hold_newcomers, sign_on
from veilstat_server.auth.registry import create_client, ensure_admin
from veilstat_server.backup.access_snapshot import AccessSnapshot
from veilstat_server.backup.ledger_file import write_ledger
from veilstat_server.backup.people_reconciliation import adopt_people
from veilstat_server.backup.recovery import place_hold
from veilstat_server.db.database import Database
from veilstat_server.releases.source import find_source
from veilstat_server.settings import Settings


@pytest.fixture(scope="module")
def provider():
    with SmallProvider() as running:
        yield running


@pytest.fixture(scope="module")
def site(provider, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("sign_on"), job_workers=0, **provider.settings) as running:
        assert running.admin.clients.me()["role"] == "admin"
        assert not provider.calls, "Neither the start nor a key needs the provider."
        yield running


@pytest.fixture(scope="module")
def data(site):
    return site.admin.upload({"x": [1, 2, 3]}, policy={})


@pytest.fixture
def person(site, provider):
    def signed_on(*groups, sub=None, at=site, **claims):
        sub = sub or unique_name("subject")
        caller = at.caller("", provider.token(sub, groups=groups, **claims))
        caller.sub = sub
        return caller

    return signed_on


@pytest.fixture
def logins(site, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return StoredLogin(site.url)


def name_of(caller):
    return caller.clients.me()["name"]


def state_of(service):
    return closing(Database.in_file(service.data_dir / "state.sqlite"))


def test_with_no_issuer_a_token_is_an_unknown_key(service, provider, logins):
    with pytest.raises(Unauthorized, match="key is not known"):
        service.caller("", provider.token()).clients.me()
    with pytest.raises(SignOnFailed, match="no single sign-on"):
        log_in(service.url)


def test_a_newcomer_can_do_nothing_until_the_admin_gives_a_role(site, person):
    newcomer = person("strangers", preferred_username="Zoë O'Neil@example.org")
    name = name_of(newcomer)
    assert (name[:-8], newcomer.clients.me()["role"]) == ("zoe_o_neil_", "none")
    for path, methods in site.admin.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if operation.get("security") and path != "/v1/me":
                status = newcomer.http.request(method, path).status_code
                assert status == (404 if path.endswith(("/reports", "/config")) else 403), path

    site.admin.cli("clients", "set-role", name, "curator")
    assert newcomer.upload({"x": [1]})
    assert person("admins", sub=newcomer.sub).clients.me()["role"] == "curator"
    site.admin.clients.set_role(name, None)
    assert person("analysts", sub=newcomer.sub).clients.me()["role"] == "analyst"
    assert newcomer.clients.me()["role"] == "none"
    assert newcomer.key not in site.log


def test_spending_follows_the_subject_and_not_the_username(site, data, person):
    callers = [person("analysts", sub="ana", preferred_username="admin") for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        [name] = set(pool.map(name_of, callers))
    site.admin.budgets.grant(data, name, epsilon=1)
    count(callers[0], data, 0.75)
    with pytest.raises(BudgetExhausted):
        count(person("analysts", sub="ana", preferred_username="renamed"), data, 0.5)
    with pytest.raises(NotFound):
        count(person("analysts", sub="Ana", preferred_username="admin"), data, 0.1)


def test_a_person_can_neither_hold_a_key_nor_be_deleted(site, person):
    caller, with_key = person("analysts"), site.new_caller("analyst")
    name, clients = name_of(caller), site.admin.clients
    for act in (caller.clients.rotate_key, clients.rotate_key, clients.delete):
        with pytest.raises(Conflict, match="signs on"):
            act(name)
    with pytest.raises(Conflict, match="holds a key"):
        clients.set_role(with_key.name, "admin")
    with pytest.raises(Conflict, match="holds a key"):
        clients.enable(with_key.name)
    with state_of(site) as state, state.read() as connection:
        stored = connection.scalar(select(WITH_CLIENTS.subquery().c.key_hash))
    with pytest.raises(Unauthorized):
        site.caller("", stored).clients.me()


def test_disabling_stops_every_token_and_a_charge_that_was_admitted(site, provider, data, person):
    caller, clients = person("analysts"), site.admin.clients
    name, claims = name_of(caller), Claims(provider.url, caller.sub, "", Role.ANALYST)
    site.admin.budgets.grant(data, name, epsilon=1)
    with state_of(site) as state:
        for change in (lambda name: clients.set_role(name, "curator"), clients.revoke_key):
            admitted = sign_on(state, claims)
            change(name)
            with pytest.raises(errors.Unauthorized), state.write() as connection:
                find_source(connection, admitted, data, None)
    clients.set_role(name, "analyst")
    for each in (caller, person("admins", sub=caller.sub)):
        with pytest.raises(Unauthorized, match=f"{name} is disabled"):
            count(each, data, 0.1)
    clients.enable(name)
    assert count(caller, data, 1).rows


def test_a_curator_who_loses_the_role_loses_the_rows_and_exact_results(person):
    curator = person("curators")
    name = curator.upload({"x": [1]}, policy={})
    job = curator.risk.assess(name, ["x"])
    grid = {"bbox": [0, 0, 1, 1], "columns": 2, "rows": 2}
    curator.collections.create(name, mechanism="rr", epsilon=1, grid=grid)
    curator.collections.add_reports(name, {"values": [0, 1, 2, 3] * 25})
    results = (f"jobs/{job.id}", f"jobs/{curator.collections.heatmap(name).id}")
    demoted = person("analysts", sub=curator.sub)
    for route in (f"datasets/{name}/profile", f"collections/{name}", *results):
        assert demoted.http.get(f"/v1/{route}").status_code == 404
        assert curator.http.get(f"/v1/{route}").status_code == 200
    with pytest.raises(Forbidden):
        demoted.upload({"x": [1]})


def test_reports_are_refused_once_their_token_has_expired(person):
    curator, name = person("curators"), unique_name("votes")
    curator.collections.create(name, epsilon=1, values=["a", "b"])

    def report(caller):
        return caller.http.post(f"/v1/collections/{name}/reports", json={"values": [0]})

    for seconds in (1.5, 10, 60):  # on a busy machine the first may be too few
        ends = time.time() + seconds
        brief = person("curators", sub=curator.sub, exp=ends - 30)
        if report(brief).is_success:
            break
    time.sleep(max(ends - time.time(), 0))
    assert report(brief).json()["code"] == "invalid_token"
    assert report(curator).is_success


def test_the_client_asks_a_function_for_each_token(site, provider):
    expired = provider.token(exp=1)
    tokens = [expired, provider.token("fresh", groups=["analysts"])]
    with Client(site.url, token=lambda: tokens.pop(0)) as client:
        assert client.clients.me()["role"] == "analyst"
    with Client(site.url, token=expired) as client, pytest.raises(Unauthorized) as refusal:
        client.clients.me()
    assert refusal.value.code == "invalid_token"


def test_a_login_is_private_serves_one_service_and_can_be_ended(site, service, provider, logins):
    nobody = site.caller("", "")
    provider.device_replies = ["authorization_pending", {"sub": "bo", "groups": ["analysts"]}]
    said = nobody.cli("login")
    assert "ABCD-EFGH" in said.stderr
    assert name_of(nobody) in said.stdout
    assert stat.S_IMODE(logins.file.stat().st_mode) == 0o600
    assert stat.S_IMODE(logins.file.parent.stat().st_mode) == 0o700
    with pytest.raises(Unauthorized, match="No key was given"):
        service.caller("", "").clients.me()

    token, standing = logins.token(), len(provider.refresh_tokens)
    assert log_out(site.url)
    assert len(provider.refresh_tokens) == standing - 1
    assert token.encode() not in logins.file.read_bytes()
    provider.device_replies = ["access_denied"]
    with pytest.raises(SignOnFailed, match="access_denied"):
        log_in(site.url, show=lambda url, code: None)
    assert not log_out(site.url)


def test_a_login_is_renewed_once_however_many_use_it(site, provider, logins):
    about = site.admin.http.get("/v1/sign-on").json()["provider"]
    claims = {"sub": "cy", "groups": ["curators"]}
    for stale in ({"renew_at": 1}, {"access_token": provider.token(exp=1)}):
        logins.save(replace(Login.of(about, provider.grant(claims)), **stale))
        before = provider.calls["/token"]
        with ThreadPoolExecutor(4) as pool:
            assert len(set(pool.map(name_of, [site.caller("", "") for _ in range(4)]))) == 1
        assert provider.calls["/token"] == before + 1

    expired = replace(Login.of(about, provider.grant(claims)), **stale)
    logins.save(expired)
    uploader = site.caller("", "")
    assert uploader.datasets.get(uploader.upload({"x": [1, 2]}))["rows"] == 2
    logins.save(expired)  # whose refresh token is now spent
    with pytest.raises(SignOnFailed, match="veilstat login"):
        site.caller("", "").clients.me()


def test_the_consoles_grants_are_passed_on_and_no_others(site, provider):
    def exchange(**grant):
        return httpx.post(f"{site.url}/v1/sign-on/token", json=grant)

    first = provider.grant({"sub": "di"})["refresh_token"]
    renewed = exchange(grant_type="refresh_token", refresh_token=first)
    assert renewed.headers["Cache-Control"] == "no-store"
    assert name_of(site.caller("", renewed.json()["access_token"]))
    spent = exchange(grant_type="refresh_token", refresh_token=first)
    assert (spent.status_code, "invalid_grant" in spent.text) == (401, True)
    assert exchange(grant_type="password").status_code == 422
    assert exchange(grant_type="refresh_token", code="x" * 2**16).status_code == 413


def test_a_name_that_is_taken_is_not_shared_even_by_a_person_made_again(database):
    claims = Claims("https://id.invalid", "subject", "ana", Role.ANALYST)
    first = sign_on(database, claims)
    with database.write() as connection:
        later = AccessSnapshot.read(connection)
        connection.execute(delete(clients))  # as in a backup from before she came
        create_client(connection, first.name, Role.CURATOR)
        hold_newcomers(connection)
    with pytest.raises(errors.Unauthorized, match="disabled"):
        sign_on(database, claims)
    with database.write() as connection:
        adopt_people(connection, later, lambda *actions, of: False)
    again = sign_on(database, claims)
    assert (again.id, again.role) == (first.id, Role.ANALYST)
    assert again.name != first.name


def test_a_restore_lets_nobody_back_in_who_was_disabled(site, provider, data, person, tmp_path):
    def status(who, at, **claims):
        return person("analysts", sub=who, at=at, **claims).http.get("/v1/me").status_code

    def arrive(*subjects):
        return {who: name_of(person("analysts", sub=who)) for who in subjects}

    names = arrive("kept", "disabled", "demoted")
    site.admin.clients.set_role(names["demoted"], "admin")
    assert operate("backup", tmp_path / "backup", data_dir=site.data_dir).startswith("ok")
    names |= arrive("late", "late_enabled", "late_disabled", "late_disabled_unseen")
    site.admin.clients.set_role(names["demoted"], "auditor")
    for who in ("disabled", "late_disabled", "late_disabled_unseen"):
        site.admin.clients.revoke_key(names[who])
    for who in ("late", "late_enabled"):
        site.admin.budgets.grant(data, names[who], epsilon=1)
        count(person("analysts", sub=who), data, 0.75)
    with state_of(site) as state, state.snapshot() as snapshot:
        write_ledger(snapshot, ledger := BytesIO())
    (tmp_path / "ledger").write_bytes(ledger.getvalue())
    assert operate("restore", tmp_path / "backup", data_dir=tmp_path / "data").startswith("ok")

    with Service(tmp_path, job_workers=0, **provider.settings) as new:
        for who in names.keys() - {"late_disabled_unseen"}:
            assert status(who, new, preferred_username="renamed") == 401
        [renamed] = (c["name"] for c in new.admin.clients.list() if c["subject"] == "late_enabled")
        new.admin.clients.enable(renamed)
        new.admin.operations.supply_ledger(tmp_path / "ledger")
        let_in = {who for who in [*names, "newcomer"] if status(who, new) == 200}
        assert let_in == {"kept", "demoted", "late", "late_enabled", "newcomer"}
        assert new.admin.budgets.grant(data, renamed, epsilon=1)["epsilon_spent"] == 0.75
        assert person("admins", sub="demoted", at=new).clients.me()["role"] == "auditor"
        assert person("analysts", sub="late", at=new).budgets.get(data)["epsilon_spent"] == 0.75

        with state_of(new) as state, state.write() as connection:
            place_hold(connection, Settings(data_dir=new.data_dir))
            ensure_admin(connection, new.admin.key)
        assert status("early", new) == 401
        new.admin.clients.admit_newcomers()
        assert [status(who, new) for who in ("early", "kept", "next")] == [401, 401, 200]
