import pytest

from veilstat_client import Client, Unauthorized, Unreachable


def test_a_key_that_was_pasted_with_a_line_end_works(curator):
    with Client(curator.service.url, f" {curator.key}\r\n") as client:
        assert client.clients.me()["name"] == curator.name


@pytest.mark.parametrize("key", ["“secret”", "sec\nret"])
def test_a_garbled_key_is_refused_without_being_quoted(service, key):
    with pytest.raises(Unauthorized, match="Copy it again") as refusal:
        Client(service.url, key)
    assert "sec" not in str(refusal.value)


def test_no_key_names_the_variable(service, monkeypatch):
    monkeypatch.delenv("VEILSTAT_KEY", raising=False)
    with Client(service.url) as client, pytest.raises(Unauthorized, match="VEILSTAT_KEY"):
        client.clients.me()


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "localhost:8000", "http://127.0.0.1:port"])
def test_an_address_that_is_none_is_refused_at_once(url):
    with pytest.raises(Unreachable, match="is not an address"):
        Client(url, "key")
