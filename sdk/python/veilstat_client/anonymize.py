"""Anonymised files, the search for a recipe, saved recipes and masking keys."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from veilstat_client.errors import Conflict
from veilstat_client.jobs import Job
from veilstat_client.requests import AnonymizeRequest, Recipe, SearchRequest
from veilstat_client.transport import PATIENT, Json, Resource, given, path

Steps = Sequence[Mapping[str, Any]]


class Anonymization(Resource):
    def run(
        self,
        dataset: str,
        steps: Steps | None = None,
        /,
        **fields: Unpack[AnonymizeRequest],
    ) -> Job:
        """Apply `steps` or a saved `recipe`."""
        body = given(steps=steps) | given(**fields)
        route = path("datasets", dataset, "anonymize")
        return Job.start(self._transport, route, json=body)

    def preview(
        self, dataset: str, steps: Steps | None = None, /, **fields: Unpack[AnonymizeRequest]
    ) -> Json:
        """The columns that `run` would release, and what would become of each."""
        body = given(steps=steps) | given(**fields)
        route = path("datasets", dataset, "anonymize", "preview")
        return self._transport.json("POST", route, json=body, timeout=PATIENT)

    def search(
        self,
        dataset: str,
        quasi_identifiers: Sequence[str] | None = None,
        /,
        **fields: Unpack[SearchRequest],
    ) -> Job:
        """Score many recipes against a target such as `{"k": 5}`. `pick` then makes the file."""
        body = given(quasi_identifiers=quasi_identifiers) | given(**fields)
        route = path("datasets", dataset, "anonymize", "search")
        return Job.start(self._transport, route, json=body)

    def pick(
        self,
        search: Job,
        number: int | Literal["best"] = "best",
        **changes: Unpack[AnonymizeRequest],
    ) -> Job:
        """Run one of a search's candidates.

        If the rows have changed since the search, this raises `Conflict` until `version` says
        which rows to release.
        """
        recipe, result = self.candidate(search, number)["recipe"], search.result
        dataset, searched = result["dataset"], result["version"]
        if changes.get("version") is None:
            latest = self._transport.json("GET", path("datasets", dataset))["version"]
            if latest != searched:
                raise Conflict(
                    f"The search read version {searched} of {dataset!r}, which is now at version "
                    f"{latest}. Search again, or name the version whose rows you mean to release.",
                    status=409,
                    code="conflict",
                    field="version",
                )
        return self.run(dataset, **recipe | {"version": searched} | given(**changes))

    def candidate(self, search: Job, number: int | Literal["best"] = "best") -> Json:
        """Raises `LookupError` if there is no such candidate."""
        candidates: list[Json] = search.result.get("candidates", [])
        if not candidates:
            raise LookupError(f"Job {search.id} is not a search.")
        if number == "best":
            if search.result["best"] is None:
                raise LookupError(search.result["verdict"])
            number = search.result["best"]["number"]
        for candidate in candidates:
            if candidate["number"] == number:
                return candidate
        raise LookupError(f"The candidates are numbered from 1 to {len(candidates)}.")

    def decrypt(
        self, dataset: str, values: Sequence[str | None], **options: str | None
    ) -> list[str | None]:
        """Undo an `encrypt` step. Options are the step's `key`, `alphabet` and `tweak`."""
        return self._reverse(dataset, given(method="encrypt", values=values, **options))

    def detokenize(
        self, dataset: str, job_id: str, tokens: Sequence[str | None]
    ) -> list[str | None]:
        """Undo a `tokenize` step, for as long as the service keeps that job's files."""
        return self._reverse(dataset, {"method": "tokenize", "job": job_id, "values": tokens})

    def save_recipe(
        self, name: str, steps: Steps | None = None, /, **fields: Unpack[Recipe]
    ) -> Json:
        body = given(steps=steps) | given(**fields)
        return self._transport.json("PUT", path("recipes", name), json=body)

    def recipes(self) -> list[Json]:
        return list(self._transport.json("GET", path("recipes"))["recipes"])

    def recipe(self, name: str) -> Json:
        return self._transport.json("GET", path("recipes", name))

    def delete_recipe(self, name: str) -> Json:
        return self._transport.json("DELETE", path("recipes", name))

    def create_key(self, name: str, *, secret: bytes | None = None) -> Json:
        """Only needed to import a secret: a step makes its key when it first uses it."""
        body = given(name=name, secret=None if secret is None else secret.hex())
        return self._transport.json("POST", path("masking-keys"), json=body)

    def keys(self) -> list[Json]:
        return list(self._transport.json("GET", path("masking-keys"))["keys"])

    def delete_key(self, name: str) -> Json:
        return self._transport.json("DELETE", path("masking-keys", name))

    def _reverse(self, dataset: str, body: Json) -> list[str | None]:
        route = path("datasets", dataset, "anonymize", "reverse")
        return list(self._transport.json("POST", route, json=body)["values"])
