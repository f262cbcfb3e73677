"""Re-identification risk."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from veilstat_client.jobs import Job
from veilstat_client.transport import PATIENT, Resource, given, path, to_json


class Risk(Resource):
    def assess(
        self,
        dataset: str,
        quasi_identifiers: Sequence[str],
        *,
        version: int | None = None,
        **options: Any,
    ) -> Job:
        """Find who in a dataset of yours can be re-identified.

        `options` are `sensitive`, `weight`, `household`, `privacy_unit`, `missing`,
        `population_size`, `cluster`, `records`, `sampling_fraction`, `max_msu_size` and
        `recursive_l`.
        """
        state = self._transport.json(
            "POST",
            path("datasets", dataset, "risk"),
            json=given(quasi_identifiers=quasi_identifiers, version=version, **options),
        )
        return Job(self._transport, state)

    def assess_file(
        self,
        file: str | PathLike[str],
        quasi_identifiers: Sequence[str],
        *,
        read_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Job:
        """The same for a file, which the service deletes when the job ends.

        `read_options` are the options of `datasets.upload`.
        """
        spec = given(quasi_identifiers=quasi_identifiers, **options)
        with Path(file).open("rb") as content:
            state = self._transport.json(
                "POST",
                path("risk"),
                data={"spec": to_json(spec), "options": to_json(read_options or {})},
                files={"file": content},
                timeout=PATIENT,
            )
        return Job(self._transport, state)
