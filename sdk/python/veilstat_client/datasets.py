"""Datasets, their versions and their privacy policies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Unpack

from veilstat_client import editing
from veilstat_client.editing import Tagged
from veilstat_client.errors import Conflict
from veilstat_client.requests import PolicyBody, ProposalRequest, ReadOptions, Registration
from veilstat_client.sources import OnProgress, Table, opened
from veilstat_client.transport import PATIENT, Json, Resource, given, once, path, to_json

Unit = str | int | float


class Datasets(Resource):
    def upload(
        self,
        name: str,
        file: Table,
        *,
        on_progress: OnProgress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Json:
        """Create a dataset from a file, a folder, a data frame or a `DatabaseQuery`.

        The reply's `reading` says how it was read. `on_progress` is called with the number of
        bytes sent so far.
        """
        route, fields = path("datasets"), {"name": name}
        return self._send(route, fields, file, given(**options), on_progress, idempotency_key)

    def add_version(
        self,
        name: str,
        file: Table,
        *,
        mode: Literal["append", "replace"],
        reset_options: bool = False,
        on_progress: OnProgress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Json:
        """Append rows or replace them all. Takes what `upload` takes. A retry appends once.

        The options add to those of earlier files, unless `reset_options` drops those.
        """
        route, fields = path("datasets", name, "versions"), {"mode": mode}
        fields |= given(reset_options=reset_options or None)
        return self._send(route, fields, file, given(**options), on_progress, idempotency_key)

    def preview(
        self,
        file: Table,
        *,
        dataset: str | None = None,
        mode: Literal["append", "replace"] = "append",
        reset_options: bool = False,
        rows: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[ReadOptions],
    ) -> Json:
        """How `upload` would read a file, or `add_version` given a `dataset`. Stores nothing.

        The reply has the `columns`, the `reading` with its notes, and the `first_rows`.
        """
        route, fields = path("previews"), given(rows=rows)
        if dataset is not None:
            route = path("datasets", dataset, "previews")
            fields |= {"mode": mode, "reset_options": reset_options}
        return self._send(route, fields, file, given(**options), on_progress, None)

    def options(self, name: str) -> Json:
        """The `options` with which the dataset's next file will be read."""
        return self._transport.json("GET", path("datasets", name, "options"))

    def register(self, name: str | None = None, /, **fields: Unpack[Registration]) -> Json:
        """For the admin: make a dataset of a Spark table or Parquet folder, where it is."""
        body = given(name=name) | given(**fields)
        return self._transport.json("POST", path("registrations"), json=body, timeout=PATIENT)

    def refresh(self, name: str) -> Json:
        """For the admin: start a new version of a registered table."""
        return self._transport.json("POST", path("datasets", name, "refresh"), timeout=PATIENT)

    def get(self, name: str) -> Json:
        return self._transport.json("GET", path("datasets", name))

    def profile(
        self, name: str, *, columns: Sequence[str] | None = None, version: int | None = None
    ) -> Json:
        """Exact figures on each column, for the owner."""
        params = given(column=columns, version=version)
        return self._transport.json("GET", path("datasets", name, "profile"), params=params)

    def describe(self, name: str, columns: Mapping[str, Mapping[str, Any]] | None = None) -> Json:
        """Each column's role, scale and labels. `columns` first corrects them for good.

        An example is `{"w": {"role": "weight"}}`. None withdraws a statement.
        """
        route = path("datasets", name, "description")
        if columns is None:
            return self._transport.json("GET", route, timeout=PATIENT)
        return self._transport.json("PATCH", route, json={"columns": columns}, timeout=PATIENT)

    def public_rows(self, name: str) -> Iterator[Json]:
        """The exact rows of a public table."""
        route, offset, version = path("datasets", name, "public-rows"), 0, None
        while offset is not None:
            page = self._transport.json("GET", route, params={"offset": offset})
            if version not in (None, page["version"]):
                raise RuntimeError(f"{name!r} got a new version while it was being read.")
            yield from page["rows"]
            offset, version = page["next"], page["version"]

    def erase(self, name: str, *units: Unit, column: str | None = None) -> Json:
        """Erase people from every version. `column` is the privacy unit unless it is given.

        Check the reply's `unmatched`, which lists the ids that no row had.
        """
        route, body = path("datasets", name, "erasures"), given(units=units, column=column)
        return self._transport.json("POST", route, json=body, timeout=PATIENT)

    def versions(self, name: str) -> list[Json]:
        return list(self._transport.json("GET", path("datasets", name, "versions"))["versions"])

    def undo_append(self, name: str, version: int) -> Json:
        """Make a new version without the rows that `version` appended."""
        route = path("datasets", name, "versions", version, "undo")
        return self._transport.json("POST", route, timeout=PATIENT)

    def delete_version(self, name: str, version: int) -> Json:
        return self._transport.json("DELETE", path("datasets", name, "versions", version))

    def delete_versions(self, name: str, *, before: int) -> Json:
        route = path("datasets", name, "versions")
        return self._transport.json("DELETE", route, params={"before": before})

    def list(self) -> list[Json]:
        return list(self._transport.json("GET", path("datasets"))["datasets"])

    def delete(self, name: str) -> Json:
        return self._transport.json("DELETE", path("datasets", name))

    def reserved_names(self) -> Sequence[Json]:
        """The names of deleted datasets, each with the `owner` who alone may use it again."""
        return list(self._transport.json("GET", path("reserved-names"))["names"])

    def hand_on(self, name: str, owner: str) -> Json:
        """For the admin: give a deleted dataset's name, with its spending, to a curator."""
        return self._transport.json("PUT", path("reserved-names", name), json={"owner": owner})

    def _send(
        self,
        route: str,
        fields: Json,
        file: Table,
        options: Json,
        on_progress: OnProgress | None,
        idempotency_key: str | None,
    ) -> Json:
        if options:
            fields["options"] = to_json(options)
        with opened(file, on_progress) as content:
            return self._transport.json(
                "POST",
                route,
                data=fields,
                files={"file": content},
                headers=once(idempotency_key),
                timeout=PATIENT,
            )


class Policies(Resource):
    def set(
        self, dataset: str, *, if_match: str | None = None, **policy: Unpack[PolicyBody]
    ) -> Tagged:
        """Replace the whole policy. With `if_match`, only if it still has that `etag`."""
        return editing.replace(self._transport, _policy(dataset), policy, if_match)

    def get(self, dataset: str) -> Tagged:
        return editing.read(self._transport, _policy(dataset))

    def edit(
        self, dataset: str, change: Callable[[Json], Json], *, if_match: str | None = None
    ) -> Tagged:
        """Save what `change` makes of the present policy, or of `{}` if there is none.

        If somebody else saves a policy in between, `change` is called again with that one.
        """
        route = _policy(dataset)
        return editing.edit(self._transport, route, change, absent=Conflict, if_match=if_match)

    def propose(
        self, dataset: str, *, idempotency_key: str | None = None, **fields: Unpack[ProposalRequest]
    ) -> Json:
        """Pay for noisy bounds, a cap and group values. `apply` puts them into the policy."""
        route, headers = path("datasets", dataset, "policy", "proposal"), once(idempotency_key)
        return self._transport.json("POST", route, json=given(**fields), headers=headers)

    def apply(self, dataset: str, proposal: Json) -> Tagged:
        """Set a proposal's policy, unless the present one has changed since it was made."""
        return self.set(dataset, if_match=proposal["etag"], **proposal["policy"])


def _policy(dataset: str) -> str:
    return path("datasets", dataset, "policy")
