"""Damaged reports and files are counted whole or refused, and what was counted still decodes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.service import unique_name

RAPPOR = {"mechanism": "rappor", "rappor": {"k": 8, "h": 2, "m": 2}}
BATCHES = {
    "rr": ({"mechanism": "rr", "values": ["a", "b", "c"]}, {"values": [0, 2, 1]}),
    "oue": ({"mechanism": "oue", "values": ["a", "b", "c"]}, {"bits": ["05", "00"]}),
    "rappor": (RAPPOR, {"cohorts": [0, 1], "bits": ["a4", "ff"]}),
}
FILES = {
    "reports": "client,cohort,bloom,prr,irr\n1,0,,,01000001\n2,1,,,11100000\n",
    "counts": "9,1,0,3,4,5,0,7,9\n4,0,1,2,3,4,0,1,2\n",
}
PIECES = [
    *(b"", b"0", b"1", b"7", b"f", b"-", b".5", b"e999", b"9" * 30, b"NaN", b"null", b"true"),
    *(b",", b'"', b"[", b"]", b"{", b" ", b"\n", b"\r", b"\0", b"\xff", b"\\ud800", "٣".encode()),
]


@st.composite
def damaged(draw, text):
    content = text.encode()
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(content)))
        end = start + draw(st.sampled_from([0, 1, 1, 2, 1000]))
        content = content[:start] + draw(st.sampled_from(PIECES)) + content[end:]
    return content


def try_out(curator, design, text, send, examples):
    name, accepted = unique_name("poll"), []
    curator.collections.create(name, epsilon=1, **design)

    @settings(max_examples=examples)
    @given(damaged(text))
    def check(content):
        reply = send(f"/v1/collections/{name}", content)
        assert reply.status_code in (200, 413, 422), reply.text
        accepted.append(reply.json().get("accepted", 0))

    check()
    assert 0 in accepted
    candidates = None if "values" in design else ["a", "b"]
    assert (
        curator.collections.estimates(name, candidates=candidates)["reports"] == sum(accepted) > 0
    )


@pytest.mark.parametrize(("design", "batch"), BATCHES.values(), ids=BATCHES)
def test_a_damaged_batch(curator, design, batch):
    def send(route, content):
        headers = {"Content-Type": "application/json"}
        return curator.http.post(f"{route}/reports", content=content, headers=headers)

    try_out(curator, design, json.dumps(batch), send, examples=150)


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_of_googles(curator, kind):
    def send(route, content):
        form = {"kind": kind, "client": "veilstat"}
        return curator.http.post(f"{route}/imports", data=form, files={"file": content})

    try_out(curator, RAPPOR, FILES[kind], send, examples=30)
