import hmac
import string

import numpy as np
import pytest

from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize.methods.replacement import FormatCipher

AES_128 = "2B7E151628AED2A6ABF7158809CF4F3C"
AES_192 = AES_128 + "EF4359D8D580AA4F"
AES_256 = AES_192 + "7F036D6F04FC6A94"
BASE_36 = string.digits + string.ascii_lowercase


@pytest.mark.parametrize(
    ("key", "alphabet", "tweak", "encrypted"),
    [
        (AES_128, None, "", "2433477484"),
        (AES_128, None, "9876543210", "6124200773"),
        (AES_128, BASE_36, "7777pqrs777", "a9tv40mll9kdu509eum"),
        (AES_192, None, "", "2830668132"),
        (AES_192, None, "9876543210", "2496655549"),
        (AES_192, BASE_36, "7777pqrs777", "xbj3kv35jrawxv32ysr"),
        (AES_256, None, "", "6657667009"),
        (AES_256, None, "9876543210", "1001623463"),
        (AES_256, BASE_36, "7777pqrs777", "xs8a0azh2avyalyzuwd"),
    ],
)
def test_encryption_matches_the_ff1_samples_of_nist(key, alphabet, tweak, encrypted):
    cipher, plain = FormatCipher(bytes.fromhex(key), alphabet, tweak), BASE_36[: len(encrypted)]
    assert cipher.encrypt(plain) == encrypted
    assert cipher.decrypt(encrypted) == plain


@pytest.mark.parametrize("text", ["123-45-6789", "AB 12 cd 34", "ann.lee@example.org", "000001"])
def test_encryption_keeps_the_format_and_can_be_undone(text):
    cipher = FormatCipher(bytes(32))
    shape = str.maketrans(BASE_36 + string.ascii_uppercase, "9" * 10 + "a" * 26 + "A" * 26)
    encrypted = cipher.encrypt(text)
    assert encrypted != text
    assert encrypted.translate(shape) == text.translate(shape)
    assert cipher.decrypt(encrypted) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [("12345", "too short"), ("--", "too short"), ("Müller", "outside the alphabet")],
)
def test_encryption_refuses_what_it_cannot_hide(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        FormatCipher(bytes(32)).encrypt(text)


def test_pseudonyms_agree_across_tables_and_types_but_not_keys(run):
    def pseudonyms(name, values, key="default"):
        return run(
            {name: values}, {"method": "pseudonymize", "columns": [name], "key": key}
        ).column(name)

    first = pseudonyms("user", [17, 18, None])
    assert first[0] == "p" + hmac.digest(bytes(range(32)), b"17", "sha256")[:16].hex()
    assert first == pseudonyms("owner", ["17", "18", None]) == pseudonyms("x", [17.0, 18.0, None])
    assert first[2] == ""
    assert pseudonyms("user", [17], key="other") != first[:1]


def test_tokens_are_new_each_time_and_their_table_leads_back(run):
    names = ["ann", "bob", "ann", None]
    first, second = (run({"x": names}, {"method": "tokenize", "columns": ["x"]}) for _ in range(2))
    lookup = {row["token"]: row["value"] for row in first.file("private-tokens.csv")}
    assert [lookup.get(token) for token in first.column("x")] == names
    assert len(lookup) == 2
    assert not lookup.keys() & set(second.column("x"))


def test_only_named_columns_are_released_and_in_a_new_order(run, people):
    done = run(
        people,
        {"method": "round", "columns": ["age"], "base": 5},
        {"method": "remove", "columns": ["name"]},
    )
    assert list(done.rows[0]) == ["age", "id"]
    assert abs(np.corrcoef([int(row["id"]) for row in done.rows], range(600))[0, 1]) < 0.25


def test_an_identifier_that_is_kept_draws_a_warning(run, people):
    done = run(people, {"method": "round", "columns": ["age"], "base": 5}, keep=["name"])
    assert any("'name' is released unchanged" in warning for warning in done.result.warnings)


def test_decomposed_tables_join_through_the_links_alone(run, people):
    done = run(people, {"method": "decompose", "tables": {"who": ["name"], "health": ["illness"]}})
    files = {"data": "data.csv", "who": "table-who.csv", "health": "table-health.csv"}
    parts = {
        part: {row["record_id"]: row for row in done.file(name)} for part, name in files.items()
    }
    assert not parts["who"].keys() & parts["health"].keys()
    links = done.file("private-links.csv")
    for link in links:
        row = int(parts["data"][link["data"]]["id"])
        assert parts["who"][link["who"]]["name"] == f"Person {row}"
        assert parts["health"][link["health"]]["illness"] == people["illness"][row].as_py()
    side_by_side = set(zip(parts["who"], parts["health"], strict=True))
    assert sum((link["who"], link["health"]) in side_by_side for link in links) < 15
