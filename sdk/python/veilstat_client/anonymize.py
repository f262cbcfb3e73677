"""Anonymised files, the search for a recipe, saved recipes and masking keys."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from veilstat_client.jobs import Job
from veilstat_client.transport import Json, Resource, given, path


class Anonymization(Resource):
    def run(
        self,
        dataset: str,
        steps: Sequence[Mapping[str, Any]] | None = None,
        *,
        recipe: str | None = None,
        version: int | None = None,
        **options: Any,
    ) -> Job:
        """Apply `steps` or a saved `recipe`. Options are other fields, such as `keep`."""
        body = given(steps=steps, recipe=recipe, version=version, **options)
        return self._start(path("datasets", dataset, "anonymize"), body)

    def search(
        self,
        dataset: str,
        quasi_identifiers: Sequence[str],
        *,
        target: Mapping[str, Any],
        version: int | None = None,
        **options: Any,
    ) -> Job:
        """Score many recipes against a target such as `{"k": 5}`. `pick` then makes the file."""
        body = given(quasi_identifiers=quasi_identifiers, target=target, version=version, **options)
        return self._start(path("datasets", dataset, "anonymize", "search"), body)

    def pick(self, search: Job, number: int | Literal["best"] = "best", **options: Any) -> Job:
        """Run one of a search's candidates on the version that was searched."""
        recipe, result = self.candidate(search, number)["recipe"], search.result
        return self.run(result["dataset"], version=result["version"], **recipe | options)

    def candidate(self, search: Job, number: int | Literal["best"] = "best") -> Json:
        """Raises `LookupError` if there is no such candidate."""
        candidates: list[Json] = search.result.get("candidates", [])
        for candidate in candidates:
            if candidate["meets_target"] if number == "best" else candidate["number"] == number:
                return candidate
        if not candidates:
            raise LookupError(f"Job {search.id} is not a search.")
        if number == "best":
            raise LookupError(search.result["verdict"])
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

    def save_recipe(self, name: str, steps: Sequence[Mapping[str, Any]], **options: Any) -> Json:
        return self._transport.json(
            "PUT", path("recipes", name), json=given(steps=steps, **options)
        )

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

    def _start(self, route: str, body: Json) -> Job:
        return Job(self._transport, self._transport.json("POST", route, json=body))

    def _reverse(self, dataset: str, body: Json) -> list[str | None]:
        route = path("datasets", dataset, "anonymize", "reverse")
        return list(self._transport.json("POST", route, json=body)["values"])
