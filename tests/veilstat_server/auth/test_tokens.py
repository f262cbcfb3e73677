"""Which tokens pass, and how often the provider is asked, on a clock that the tests move."""

import asyncio
import json
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from pydantic import ValidationError

from tests.support.provider import AUDIENCE, CLIENT_ID, SmallProvider, as_jwk, new_signing_key
from veilstat.core.errors import InvalidToken, ProviderUnavailable
from veilstat_server.auth.provider import FRESH_SECONDS, PAUSE_SECONDS, TRUSTED_SECONDS, Provider
from veilstat_server.auth.tokens import TokenVerifier
from veilstat_server.settings import Settings

SECRET = b"a secret that the key set gives away"


class Checker:
    def __init__(self, provider, runner):
        self.now, self.run = 0, runner.run
        self.view = Provider(provider.url, clock=lambda: self.now)
        self.configure(provider)

    def configure(self, provider, **settings):
        self.verify = TokenVerifier(Settings(**provider.settings | settings), self.view).verify

    def __call__(self, token):
        return self.run(self.verify(token))


@pytest.fixture
def provider():
    with SmallProvider() as running:
        yield running


@pytest.fixture
def check(provider):
    with asyncio.Runner() as runner:
        checker = Checker(provider, runner)
        yield checker
        runner.run(checker.view.aclose())


def test_a_faulty_token_is_refused_with_its_cause(provider, check):
    token, now = provider.token, time.time()
    short = rsa.generate_private_key(65537, 1024)
    exposed, for_encryption = new_signing_key(), new_signing_key()
    provider.published += [
        as_jwk(SECRET, "shared", "HS256"),
        as_jwk(short.public_key(), "short", "RS256"),
        as_jwk(exposed, "exposed"),
        as_jwk(for_encryption.public_key(), "enc", use="enc"),
        {"kty": "unheard of"},
    ]
    head, _, signature = token().split(".")
    own = new_signing_key()
    faulty = {
        "expired": [token(exp=now - 100)],
        "not valid yet": [token(nbf=now + 3000)],
        "another issuer": [token(iss=f"{provider.url}/"), token(iss=provider.url[:-1])],
        "another audience": [token(aud=CLIENT_ID), token(aud=["a", "b"]), token(aud=AUDIENCE[1:])],
        "lacks the claim": [token(**{claim: None}) for claim in ("iss", "aud", "exp", "sub")],
        "malformed": [token(exp="never"), token(exp=float("inf")), token(sub=7)],
        "sub must be": [token(""), token("a\0"), token("\ud800"), token("a" * 256)],
        "must be signed with": [
            token(algorithm="none"),
            token(key=SECRET, algorithm="HS256", header={"kid": "shared"}),
        ],
        "not signed with any": [
            f"{head}.{token('another').split('.')[1]}.{signature}",
            token(key=own),
            token(key=own, header={"kid": None, "jwk": as_jwk(own.public_key(), "own")}),
            token(header={"kid": "shared"}),
            token(key=exposed, header={"kid": "exposed"}),
            token(key=for_encryption, header={"kid": "enc"}),
            token(key=ed25519.Ed25519PrivateKey.generate(), algorithm="EdDSA"),
            token(key=short, algorithm="RS256", header={"kid": "short"}),
        ],
        "not an access token": [token(header={"typ": "logout+jwt"})],
        "an ID token": [
            token(aud=[CLIENT_ID, AUDIENCE], **mark)
            for mark in ({"at_hash": "x"}, {"c_hash": "x"}, {"typ": "ID"}, {"token_use": "id"})
        ],
        "bound to": [token(cnf={"jkt": "thumbprint"})],
        "characters": [token(padding="x" * 2**15)],
    }
    assert check(token(typ="Bearer", token_use="access", nonce="x")).subject == "somebody"
    for cause, tokens in faulty.items():
        for each in tokens:
            with pytest.raises(InvalidToken, match=cause):
                check(each)


def test_what_is_no_token_is_left_to_be_tried_as_a_key(provider, check):
    nested = "W1tb" * 5000
    for credential in ("vs_key", "eye.of.tiger", "..", "é.é.é", f"{nested}.e30.e30"):
        assert check(credential) is None
    assert not provider.calls


def test_each_kind_of_asymmetric_key_is_accepted(provider, check):
    long, edwards = rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()
    provider.published.append(as_jwk(long.public_key(), "rsa", "RS256"))
    provider.published.append(as_jwk(edwards.public_key(), "ed", "EdDSA"))
    for key, key_id, algorithm in [
        (long, "rsa", "RS256"),
        (long, None, "PS512"),
        (edwards, "ed", "EdDSA"),
    ]:
        header = {"kid": key_id, "typ": "at+jwt"}
        token = provider.token(key=key, algorithm=algorithm, header=header, aud=["x", AUDIENCE])
        assert check(token).subject == "somebody"


def test_only_a_configured_group_gives_a_role(provider, check):
    def role(**claims):
        return check(provider.token(**claims)).role

    for groups in (None, ["admin"], "not admins", "x,admins", {"admins": 1}, [["admins"]], 3):
        assert role(groups=groups, role="admin") == "none"
    assert role(groups="analysts") == "analyst"
    assert role(groups=["analysts", "other", "curators"]) == "curator"
    check.configure(provider, oidc_groups_claim="realm.roles")
    assert role(realm={"roles": ["analysts"]}, groups=["admins"]) == "analyst"
    assert role(**{"realm.roles": ["curators"]}) == "curator"


def test_a_new_key_is_accepted_at_once_and_a_withdrawn_one_not_for_long(provider, check):
    old = provider.token()
    assert check(old)
    provider.rotate()
    assert check(provider.token())
    assert check(old)
    assert provider.calls["/keys"] == 2
    del provider.published[0]
    check.now += FRESH_SECONDS + 1
    with pytest.raises(InvalidToken):
        check(old)


def test_unknown_keys_cause_one_fetch_in_each_pause(provider, check):
    async def flood():
        tokens = [provider.token(header={"kid": str(number)}) for number in range(40)]
        return await asyncio.gather(*map(check.verify, tokens), return_exceptions=True)

    assert check(provider.token())
    for fetches in (2, 3):
        for _ in range(2):
            assert {type(outcome) for outcome in check.run(flood())} == {InvalidToken}
        assert provider.calls["/keys"] == fetches
        check.now += PAUSE_SECONDS


def test_a_provider_that_hangs_holds_up_no_token_with_a_known_key(provider, check):
    known = provider.token()
    assert check(known)
    provider.rotate()
    provider.may_answer.clear()

    async def meanwhile():
        waiting = asyncio.create_task(check.verify(provider.token()))
        while provider.calls.total() < 3:
            await asyncio.sleep(0.005)
        assert await check.verify(known)
        assert not waiting.done()
        waiting.cancel()

    check.run(meanwhile())


def test_during_an_outage_only_known_keys_pass_and_not_for_ever(provider, check):
    known = provider.token()
    provider.is_down = True
    for _ in range(5):
        with pytest.raises(ProviderUnavailable):
            check(known)
    assert provider.calls.total() == 1

    provider.is_down, check.now = False, PAUSE_SECONDS
    assert check(known)
    provider.is_down = True
    provider.rotate()
    check.now += FRESH_SECONDS + 1
    assert check(known)
    with pytest.raises(ProviderUnavailable):
        check(provider.token())
    check.now += TRUSTED_SECONDS
    with pytest.raises(ProviderUnavailable):
        check(known)


@pytest.mark.parametrize(
    "fault",
    [
        {"issuer": "https://other.invalid"},
        {"jwks_uri": None},
        {"authorization_endpoint": "javascript:alert(1)"},
        {"padding": "x" * 2**20},
    ],
    ids=lambda fault: next(iter(fault)),
)
def test_a_faulty_discovery_document_is_not_followed(provider, check, fault):
    provider.discovery |= fault
    with pytest.raises(ProviderUnavailable):
        check(provider.token())
    assert provider.calls.total() == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"issuer": "http://id.invalid", "audience": "api"}, "https"),
        ({"issuer": "https://id.invalid"}, "AUDIENCE"),
        ({"issuer": "https://id.invalid", "audience": "app", "client_id": "app"}, "must differ"),
        ({"audience": "api"}, "oidc_issuer"),
        ({"roles": "staff=admin"}, "oidc_roles"),
        ({"roles": json.dumps({"staff": "root"})}, "oidc_roles"),
    ],
)
def test_unsafe_settings_are_refused(settings, cause, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(f"VEILSTAT_OIDC_{name.upper()}", value)
    with pytest.raises(ValidationError, match=cause):
        Settings()
