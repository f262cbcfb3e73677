import pytest

from tests.support.service import unique_name


class Made:
    """A new collection, with plain HTTP for its owner and for a device."""

    def __init__(self, owner, design, name=None):
        self.name = name or unique_name("poll")
        self.owner = owner
        self.config = owner.collections.create(self.name, **design)
        self.key = self.config["report_key"]
        self.route = f"/v1/collections/{self.name}"

    def post(self, body, *, key=None, retry_key=None):
        headers = {"Authorization": f"Bearer {key or self.key}"}
        if retry_key:
            headers["Idempotency-Key"] = retry_key
        return self.owner.http.post(f"{self.route}/reports", json=body, headers=headers)

    def counts(self, **span):
        text = self.owner.collections.export_counts(self.name, **span)
        return [[int(cell) for cell in line.split(",")] for line in text.splitlines()]

    @property
    def reports(self):
        return self.owner.collections.get(self.name)["reports"]


@pytest.fixture
def make(request):
    def make(owner=None, **design):
        if not {"rappor", "bounds", "questions"} & set(design):
            design = {"mechanism": "rr", "epsilon": 1, "values": ["a", "b", "c"]} | design
        return Made(owner or request.getfixturevalue("curator"), design)

    return make
